"""Define a scene, its materials and its outdoor scenery. z points up, and the ground is z = 0."""

import colorsys
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from amodalbench.scenes.meshes import Floats, Mesh, Model, box, cylinder, sphere

TILE = 128
PATTERNS = ("clouds", "grain", "veins", "stripes", "checks", "dots", "tiles", "windows", "planks")
ON_OBJECTS = ("clouds", "veins", "stripes", "checks", "dots")
LOOK_ALIKE = 0.2  # the chance that an object takes the paint of an earlier one


@dataclass(frozen=True)
class Material:
    """A material mixes two RGB colours in 0..1 by a repeating pattern."""

    colour: Floats
    accent: Floats
    pattern: str = "clouds"
    period: float = 1.0  # the side of the pattern's tile, in scene units
    shift: float = 0.0  # where in the tile the pattern starts
    gloss: float = 0.0
    glows: bool = False  # shown as it is, unlit


Parts = list[tuple[Mesh, Material]]


def hsv(hue: float, saturation: float, value: float) -> Floats:
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32)


def muted(rng: Generator, patterns: tuple[str, ...], period: float) -> Material:
    """Choose a greyish surface for floors and walls."""
    hue, value = rng.random(), rng.uniform(0.5, 0.8)
    return Material(
        hsv(hue, rng.uniform(0.05, 0.3), value),
        hsv(hue + rng.normal(0, 0.06), rng.uniform(0.05, 0.35), value * rng.uniform(0.5, 0.72)),
        str(rng.choice(patterns)),
        period * rng.uniform(0.8, 1.3),
        rng.random(),
    )


def paints(rng: Generator, count: int, contrast: float) -> list[Material]:
    """Choose paints, whatever the objects' shapes. `contrast`, in 0..1, is how much a pattern stands out."""
    chosen: list[Material] = []
    for _ in range(count):
        if chosen and rng.random() < LOOK_ALIKE:
            chosen.append(replace(chosen[rng.integers(len(chosen))], shift=rng.random()))
            continue
        colour = hsv(rng.random(), rng.uniform(0.45, 0.9), rng.uniform(0.65, 1))
        other = hsv(rng.random(), rng.uniform(0, 0.7), rng.uniform(0.3, 1))
        accent = colour + contrast * (other - colour)
        pattern = str(rng.choice(ON_OBJECTS))
        period, shift, gloss = rng.uniform(2, 3.5), rng.random(), rng.uniform(0, 0.25)
        chosen.append(Material(colour, accent, pattern, period, shift, gloss))
    return chosen


def painted(model: Model, paint: Material, place: tuple[float, float, float]) -> Parts:
    """Paint the model's parts and move them to `place`. They differ in brightness only."""
    return [
        (mesh.moved(place), replace(paint, colour=paint.colour * tone, accent=paint.accent * tone))
        for mesh, tone in model
    ]


def _noise(rng: Generator, falloff: float) -> NDArray[np.float64]:
    """Make seamless noise with unit variance. A larger `falloff` is smoother."""
    cycles = np.fft.fftfreq(TILE, 1 / TILE)
    spectrum = np.fft.fft2(rng.normal(size=(TILE, TILE))) / (2 + np.hypot(*np.ix_(cycles, cycles))) ** falloff
    field = np.fft.ifft2(spectrum).real
    return (field - field.mean()) / field.std()


@cache
def pattern_tiles() -> Floats:
    """Return the accent colour's share in 0..1, (len(PATTERNS), TILE, TILE). Every tile is seamless."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:TILE, :TILE] / TILE
    across, along = 4 * x % 1, 4 * y % 1
    wood = 0.4 + 0.2 * np.sin(2 * np.pi * 12 * y + 1.5 * _noise(rng, 3)) + 0.1 * _noise(rng, 1.5)
    tiles = {
        "clouds": 0.45 + 0.3 * _noise(rng, 2.2),
        "grain": 0.5 + 0.27 * _noise(rng, 1.3),
        "veins": 0.5 + 0.5 * np.sin(2 * np.pi * 2 * (x + y) + 1.6 * _noise(rng, 2.6)),
        "stripes": along < 0.4,
        "checks": (across < 0.5) ^ (along < 0.5),
        "dots": np.hypot(across - 0.5, along - 0.5) < 0.28,
        "tiles": np.maximum((across < 0.08) | (along < 0.08), 0.3 + 0.2 * _noise(rng, 1.6)),
        "windows": (abs(across - 0.5) < 0.24) & (abs(along - 0.5) < 0.28),
        "planks": np.maximum(along < 0.05, wood),
    }
    return np.stack([cv2.blur(np.clip(tiles[name], 0, 1).astype(np.float32), (2, 2)) for name in PATTERNS])


@dataclass
class Body:
    """A body's meshes move as one. They are given where they are in frame 0."""

    category: str
    parts: Parts
    velocity: Floats = field(default_factory=lambda: np.zeros(3, np.float32))  # per frame

    @cached_property
    def triangles(self) -> Floats:
        """Return the corners of all F triangles, (F, 3, 3)."""
        return np.concatenate([mesh.triangles for mesh, _ in self.parts])


@dataclass(frozen=True)
class Camera:
    """This pinhole has x right, y down, z forward, and the first pixel's centre at (0.5, 0.5)."""

    position: Floats
    axes: Floats  # rows: right, down and forward, in the world
    focal: float  # pixels
    height: int
    width: int

    @classmethod
    def looking(cls, position: ArrayLike, target: ArrayLike, focal: float, height: int, width: int) -> Self:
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


def sky_and_ground(rng: Generator, ground: Material, radius: float) -> Parts:
    """Enclose the camera, so that every ray hits something and every pixel has a depth and a flow."""
    blue = hsv(rng.uniform(0.53, 0.64), rng.uniform(0.15, 0.55), rng.uniform(0.8, 0.97))
    cloud = hsv(rng.uniform(0.02, 0.15), rng.uniform(0, 0.2), 0.97)
    sky = Material(blue, cloud, "clouds", radius, rng.random(), glows=True)
    return [(box((2 * radius, 2 * radius, 1), (0, 0, -0.5)), ground), (sphere().scaled(2 * radius), sky)]


def foliage(rng: Generator, period: float) -> Material:
    hue = rng.uniform(0.14, 0.38)
    light, dark = hsv(hue, rng.uniform(0.25, 0.5), 0.65), hsv(hue + 0.04, 0.5, 0.35)
    return Material(light, dark, "grain", period, rng.random())


def tree(rng: Generator, x: float, y: float) -> Parts:
    """Build a tree that is at most 3.5 units wide."""
    height, width = rng.uniform(2, 3.2), rng.uniform(2.2, 3.5)
    bark = Material(hsv(0.08, 0.4, 0.45), hsv(0.08, 0.4, 0.3))
    return [
        (cylinder(6).scaled(0.35, 0.35, height).moved((x, y, height / 2)), bark),
        (sphere(1).scaled(width, width, 1.15 * width).moved((x, y, height + 0.4 * width)), foliage(rng, 5)),
    ]
