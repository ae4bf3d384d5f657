"""Build triangle meshes, and the solids from which everything is assembled.

A solid is centred on the origin, with z as its axis, and spans one unit each way unless it says otherwise.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import trimesh
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Mesh:
    triangles: Floats  # (F, 3 corners, 3)
    normals: Floats  # (F, 3 corners, 3), of any length

    def _mapped(self, matrix: NDArray[np.floating]) -> "Mesh":
        points = self.triangles.reshape(-1, 3) @ matrix.T.astype(np.float32)
        normals = self.normals.reshape(-1, 3) @ np.linalg.inv(matrix).astype(np.float32)
        return Mesh(points.reshape(-1, 3, 3), normals.reshape(-1, 3, 3))

    def scaled(self, x: float, y: float | None = None, z: float | None = None) -> "Mesh":
        """Scale the mesh by a factor for each axis, or by one for all."""
        return self._mapped(np.diag([x, y or x, z or x]))

    def turned(self, axis: str, degrees: float) -> "Mesh":
        """Turn the mesh anticlockwise about "x", "y" or "z"."""
        first, second = ("xyz".index(axis) + 1) % 3, ("xyz".index(axis) + 2) % 3
        matrix = np.eye(3)
        matrix[first, first] = matrix[second, second] = np.cos(np.radians(degrees))
        matrix[second, first] = np.sin(np.radians(degrees))
        matrix[first, second] = -matrix[second, first]
        return self._mapped(matrix)

    def moved(self, offset: ArrayLike) -> "Mesh":
        return Mesh(self.triangles + np.asarray(offset, np.float32), self.normals)


Model = list[tuple[Mesh, float]]
"""A model is an unpainted object: its parts, each with the share of the object's brightness that it gets."""


def points_of(model: Model) -> Floats:
    """Return all the vertices, (N, 3)."""
    return np.concatenate([mesh.triangles for mesh, _ in model]).reshape(-1, 3)


def posed(model: Model, scale: float, yaw: float) -> Model:
    """Scale the model, turn it about z by `yaw` degrees, and set it down on the ground over the origin."""
    model = [(mesh.scaled(scale).turned("z", yaw), tone) for mesh, tone in model]
    points = points_of(model)
    low, high = points.min(0), points.max(0)
    return [(mesh.moved(-np.append((low + high)[:2] / 2, low[2])), tone) for mesh, tone in model]


def _solid(mesh: trimesh.Trimesh) -> Mesh:
    """Give curved surfaces smooth normals, and keep creases sharp."""
    normals = mesh.face_normals
    around = mesh.vertex_faces[mesh.faces]  # (F, 3, most faces at a vertex), padded with -1
    alike = (around >= 0) & (np.einsum("fcnx,fx->fcn", normals[around], normals) > np.cos(np.radians(35)))
    smooth = (normals[around] * alike[..., None]).sum(2)
    smooth /= np.linalg.norm(smooth, axis=2, keepdims=True)
    return Mesh(np.array(mesh.triangles, np.float32), smooth.astype(np.float32))


def box(size: tuple[float, float, float], centre: ArrayLike = (0, 0, 0)) -> Mesh:
    return frustum(size, (1, 1), centre)


@cache
def sphere(subdivisions: int = 2) -> Mesh:
    return _solid(trimesh.creation.icosphere(subdivisions, radius=0.5))


@cache
def lathe(profile: tuple[tuple[float, float], ...], sections: int = 20) -> Mesh:
    """Sweep a solid from (radius, z) points that run from the bottom of the axis to its top."""
    return _solid(trimesh.creation.revolve(profile, sections=sections))


def cylinder(sections: int = 20) -> Mesh:
    return lathe(((0, -0.5), (0.5, -0.5), (0.5, 0.5), (0, 0.5)), sections)


def cone(sections: int = 20) -> Mesh:
    return lathe(((0, -0.5), (0.5, -0.5), (0, 0.5)), sections)


@cache
def torus(thickness: float) -> Mesh:
    """Build a ring whose tube has the diameter `thickness`."""
    tube = thickness / 2
    return _solid(trimesh.creation.torus(0.5 - tube, tube, major_sections=20, minor_sections=12))


def frustum(size: tuple[float, float, float], top: tuple[float, float], centre: ArrayLike) -> Mesh:
    """Build a box whose top is shrunk by these factors in x and y."""
    return _tapered_cube(top).scaled(*size).moved(centre)


@cache
def _tapered_cube(top: tuple[float, float]) -> Mesh:
    cube = trimesh.creation.box()
    factors = np.where(cube.vertices[:, 2:] > 0, (*top, 1), 1)
    return _solid(trimesh.Trimesh(cube.vertices * factors, cube.faces))


@cache
def star(tips: int, waist: float) -> Mesh:
    """Join two low pyramids at the base. `waist` is the radius between tips, as a share of theirs."""
    gem = trimesh.creation.revolve(((0, -0.5), (0.5, 0), (0, 0.5)), sections=2 * tips)
    x, y, _ = gem.vertices.T
    between = np.cos(tips * np.arctan2(y, x)) < 0
    return _solid(trimesh.Trimesh(gem.vertices * np.where(between[:, None], (waist, waist, 1), 1), gem.faces))
