"""Define a scene, as layouts build it and the renderer reads it. z points up, and the ground is z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from amodalbench.scenes.materials import Material
from amodalbench.scenes.meshes import Floats, Mesh


@dataclass
class Body:
    """Meshes that move as one. They are given where they are in frame 0."""

    category: str
    parts: Sequence[tuple[Mesh, Material]]
    velocity: Floats = field(default_factory=lambda: np.zeros(3, np.float32))  # per frame

    @cached_property
    def triangles(self) -> Floats:
        """Return the corners of all F triangles, (F, 3, 3)."""
        return np.concatenate([mesh.triangles for mesh, _ in self.parts])


@dataclass(frozen=True)
class Camera:
    """A pinhole: x right, y down, z forward, and the first pixel's centre at (0.5, 0.5)."""

    position: Floats
    axes: Floats  # rows: right, down and forward, in the world
    focal: float  # pixels
    height: int
    width: int

    @classmethod
    def looking(
        cls, position: ArrayLike, target: ArrayLike, focal: float, height: int, width: int
    ) -> "Camera":
        """Make a level camera, which must not look straight down."""
        forward = np.subtract(target, position)
        right = np.cross(forward, (0, 0, 1))
        axes = np.stack([right, np.cross(forward, right), forward])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        return cls(np.asarray(position, np.float32), axes.astype(np.float32), focal, height, width)

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return self.focal, self.focal, self.width / 2, self.height / 2

    def rays(self) -> Floats:
        """Return the world directions through the pixel centres, (H, W, 3), each one unit of depth long."""
        x = (np.arange(self.width, dtype=np.float32) + 0.5 - self.width / 2) / self.focal
        y = (np.arange(self.height, dtype=np.float32) + 0.5 - self.height / 2) / self.focal
        right, down, forward = self.axes
        return x[None, :, None] * right + (y[:, None, None] * down + forward)

    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """Map world points (N, 3) to pixel x, y (N, 2) and depth (N,). Pixels mean nothing at depth <= 0."""
        local = (points - self.position) @ self.axes.T
        scale = self.focal / np.maximum(local[:, 2:], 1e-3)
        pixels = local[:, :2] * scale + np.array(self.intrinsics[2:], np.float32)
        return pixels.astype(np.float32, copy=False), local[:, 2]


@dataclass
class World:
    objects: list[Body]
    scenery: Body  # static, unlabelled, and behind every object along every ray
    cameras: list[Camera]  # one more than there are frames, so that the last frame has flow too
    sun: Floats  # the unit vector towards the light

    @property
    def bodies(self) -> list[Body]:
        return [*self.objects, self.scenery]


def direction(azimuth: float, elevation: float) -> NDArray[np.float32]:
    """Return the unit vector at these angles, in degrees."""
    around, up = np.radians([azimuth, elevation])
    return np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], np.float32)
