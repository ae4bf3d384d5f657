"""Render a scene: rays give the masks, the depth order and the flow, and one sun lights the surfaces.

N is a scene's number of objects. One ray passes through each pixel's centre.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.typing import NDArray

from amodalbench.scenes.meshes import Floats
from amodalbench.scenes.world import PATTERNS, TILE, Body, Camera, World, pattern_tiles

AMBIENT, SKYLIGHT, SUNLIGHT = 0.5, 0.08, 0.48
SHININESS = 24
# For a face that looks along x, y or z: the two axes in which its pattern is laid out.
PATTERN_AXES = np.array([(1, 2), (0, 2), (0, 1)])


def ray_target(triangles: Floats) -> EmbreeScene:
    # Without `robust`, a ray can slip between two triangles and leave a hole in a mask.
    target = EmbreeScene(robust=True)
    TriangleMesh(target, np.ascontiguousarray(triangles, np.float32))
    return target


@dataclass
class View:
    """A view holds what one frame sees."""

    time: int
    camera: Camera
    rays: Floats  # (H, W, 3), as Camera.rays
    depth: Floats  # (H, W), along the camera's axis
    body: NDArray[np.intp]  # (H, W), a position in World.bodies
    face: NDArray[np.int32]  # (H, W), counted through all bodies' triangles
    corner_weights: Floats  # (2, H, W), of the face's second and third corners
    amodal: NDArray[np.bool_]  # (N, H, W)
    visible: NDArray[np.bool_]  # (N, H, W)
    order: list[int]  # the objects in view; none hides any part of one before it

    def points(self) -> Floats:
        """Return each pixel's surface point in the world, (H * W, 3)."""
        return (self.rays * self.depth[..., None]).reshape(-1, 3) + self.camera.position

    def flow(self, scene: World) -> Floats:
        """Return how far in x and y each pixel's surface point moves by the next frame, (H, W, 2)."""
        velocities = np.stack([body.velocity for body in scene.bodies])
        later, _ = scene.cameras[self.time + 1].project(self.points() + velocities.take(self.body.ravel(), 0))
        height, width = self.depth.shape
        flow = later.reshape(height, width, 2)
        flow[..., 0] -= np.arange(width, dtype=np.float32) + 0.5
        flow[..., 1] -= np.arange(height, dtype=np.float32)[:, None] + 0.5
        # A point that passes behind the camera has no image; this keeps it far outside and within float16.
        return flow.clip(-30_000, 30_000)


class Caster:
    def __init__(self, scene: World) -> None:
        self.scene = scene
        self.targets = [ray_target(body.triangles) for body in scene.bodies]
        self.first_faces = np.cumsum([0, *(len(body.triangles) for body in scene.objects)])

    def view(self, time: int) -> View | None:
        """Cast one frame. Return None if objects hide each other in a cycle, which has no depth order."""
        camera, bodies = self.scene.cameras[time], self.scene.bodies
        rays = camera.rays()
        size = rays.shape[:2]
        depths = np.full((len(bodies), *size), np.inf, np.float32)
        nearest = np.full(size, np.inf, np.float32)
        owner = np.full(size, len(bodies) - 1)
        face = np.zeros(size, np.int32)
        weights = np.zeros((2, *size), np.float32)
        for number, body in enumerate(bodies):
            window = _window(body, camera, time)
            shape = nearest[window].shape
            if 0 in shape:
                continue
            directions = np.ascontiguousarray(rays[window]).reshape(-1, 3)
            # Moving the camera back spares rebuilding a moving body's search tree.
            origins = np.tile(camera.position - time * body.velocity, (len(directions), 1))
            hits = self.targets[number].run(origins, directions, output=1)
            depth = np.where(hits["primID"] >= 0, hits["tfar"], np.inf).reshape(shape)
            depths[number][window] = depth
            # Where a base touches the ground, rounding must not let the ground win.
            nearer = np.isinf(nearest) if body is self.scene.scenery else depth < nearest[window]
            np.copyto(nearest[window], depth, where=nearer)
            np.copyto(owner[window], number, where=nearer)
            np.copyto(face[window], hits["primID"].reshape(shape) + self.first_faces[number], where=nearer)
            np.copyto(weights[0][window], hits["u"].reshape(shape), where=nearer)
            np.copyto(weights[1][window], hits["v"].reshape(shape), where=nearer)
        amodal = np.isfinite(depths[:-1])
        order = depth_order(depths[:-1])
        if order is None:
            return None
        visible = owner == np.arange(len(amodal))[:, None, None]
        return View(time, camera, rays, nearest, owner, face, weights, amodal, visible, order)


def _window(body: Body, camera: Camera, time: int) -> tuple[slice, slice]:
    """Return the rows and columns that hold all of the body's image."""
    pixels, depth = camera.project(body.triangles.reshape(-1, 3) + time * body.velocity)
    if depth.max() <= 0:
        return slice(0), slice(0)
    if depth.min() < 0.01:
        return slice(None), slice(None)
    columns, rows = (slice(max(int(along.min()), 0), max(int(along.max()) + 1, 0)) for along in pixels.T)
    return rows, columns


def depth_order(depths: Floats) -> list[int] | None:
    """Sort the objects in view front to back. Their depth maps, (N, H, W), are infinite off the object.

    Distance only decides between objects that the overlaps leave free. None if the overlaps form a cycle.
    """
    flat = depths.reshape(len(depths), -1)
    covered = np.isfinite(flat)
    shared = flat[:, covered.sum(0) > 1]
    hides = np.asarray(((shared[:, None] < shared[None]) & np.isfinite(shared)[None]).any(2))
    waiting = sorted(np.flatnonzero(covered.any(1)).tolist(), key=flat.min(1).__getitem__)
    order = []
    while waiting:
        front = next((number for number in waiting if not hides[waiting, number].any()), None)
        if front is None:
            return None
        waiting.remove(front)
        order.append(front)
    return order


class Shader:
    """This colours the pixels of a view. Its arrays are (C, H * W), which NumPy handles fastest."""

    def __init__(self, scene: World) -> None:
        self.scene = scene
        meshes, materials = zip(*(part for body in scene.bodies for part in body.parts), strict=True)
        self.material_of_face = np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes])
        rows = [
            (*each.colour, *each.accent, PATTERNS.index(each.pattern), each.period, each.gloss, each.glows)
            for each in materials
        ]
        self.materials = np.array(rows, np.float32).T.copy()

        triangles = np.concatenate([mesh.triangles for mesh in meshes])
        normals = np.concatenate([mesh.normals for mesh in meshes])
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        axes = PATTERN_AXES[np.abs(normals.sum(1)).argmax(1)]
        layout = np.array([(each.period, each.shift) for each in materials], np.float32)
        layout = layout[self.material_of_face]
        in_tiles = np.take_along_axis(triangles, axes[:, None], 2) / layout[:, :1, None] + layout[:, 1:, None]
        corners = np.concatenate([normals, in_tiles], 2)
        corners[:, 1:] -= corners[:, :1]
        # (3, 5, F): normal and pattern position at the first corner, then their change towards the others.
        self.corners = np.ascontiguousarray(corners.transpose(1, 2, 0))

        self.moves = any(body.velocity.any() for body in scene.objects)
        self.shadow_casters = ray_target(self._objects_at(0))

    def rgb(self, view: View) -> NDArray[np.uint8]:
        """Return the view's image, (H, W, 3)."""
        face = view.face.ravel()
        first, to_second, to_third = self.corners.take(face, 2)
        second, third = view.corner_weights.reshape(2, -1)
        surface = first + second * to_second + third * to_third
        normal = _unit(surface[:3])
        to_eye = -_unit(np.ascontiguousarray(view.rays.reshape(-1, 3).T))
        facing = (normal * to_eye).sum(0)
        material = self.materials.take(self.material_of_face.take(face), 1)
        colour, accent, (pattern, period, gloss, glows) = material[:3], material[3:6], material[6:]

        # A pattern finer than the pixels would flicker from frame to frame, so it fades to its mean.
        tiles_per_pixel = view.depth.ravel() / (view.camera.focal * period * np.sqrt(np.abs(facing) + 1e-3))
        sharpness = np.clip(1.4 - 14 * tiles_per_pixel, 0, 1)
        mix = _pattern(pattern, surface[3:], sharpness, view.depth.shape)

        sun = self.scene.sun
        sunlit = np.maximum(sun @ normal, 0) * (1 - glows)
        sunlit *= ~self._in_shadow(view, normal, sunlit > 0)
        light = np.maximum(AMBIENT + SKYLIGHT * normal[2] + SUNLIGHT * sunlit, glows)
        mirrored = np.clip((normal * _unit(to_eye + sun[:, None])).sum(0), 0.5, 1)
        highlight = gloss * (sunlit > 0) * mirrored**SHININESS
        rgb = (colour + mix * (accent - colour)) * light + highlight
        return (rgb.clip(0, 1) * 255 + 0.5).astype(np.uint8).T.reshape(*view.depth.shape, 3)

    def _objects_at(self, time: int) -> Floats:
        return np.concatenate([body.triangles + time * body.velocity for body in self.scene.objects])

    def _in_shadow(self, view: View, normal: Floats, asked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        casters = ray_target(self._objects_at(view.time)) if self.moves and view.time else self.shadow_casters
        # Starting a little off the surface keeps a facet from shading its neighbour.
        origins = (view.points() + 0.03 * normal.T).compress(asked, 0)
        shadow = np.zeros_like(asked)
        shadow[asked] = casters.run(origins, np.tile(self.scene.sun, (len(origins), 1))) >= 0
        return shadow


def _unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt((vectors * vectors).sum(0))


def _pattern(pattern: Floats, position: Floats, sharpness: Floats, size: tuple[int, ...]) -> Floats:
    """Return the accent colour's share at each pixel. `position` (2, H * W) is in tiles."""
    tiles = pattern_tiles()
    x, y = (position - np.floor(position)) * (TILE - 1)
    rows = y + pattern * TILE
    sharp = cv2.remap(tiles.reshape(-1, TILE), x.reshape(size), rows.reshape(size), cv2.INTER_LINEAR).ravel()
    mean = tiles.mean((1, 2)).take(pattern.astype(np.intp))
    return mean + sharpness * (sharp - mean)
