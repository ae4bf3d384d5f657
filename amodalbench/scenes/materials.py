"""Choose colours and surface patterns. Nothing here knows an object's shape or class."""

import colorsys
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.scenes.meshes import Floats, Mesh, Model

TILE = 128
PATTERNS = ("clouds", "grain", "veins", "stripes", "checks", "dots", "tiles", "windows", "planks")
ON_OBJECTS = ("clouds", "veins", "stripes", "checks", "dots")
LOOK_ALIKE = 0.2  # the chance that an object takes the paint of an earlier one


@dataclass(frozen=True)
class Material:
    """Two RGB colours in 0..1, mixed by a repeating pattern."""

    colour: Floats
    accent: Floats
    pattern: str = "clouds"
    period: float = 1.0  # the side of the pattern's tile, in scene units
    shift: float = 0.0  # where in the tile the pattern starts
    gloss: float = 0.0
    glows: bool = False  # shown as it is, unlit


def hsv(hue: float, saturation: float, value: float) -> Floats:
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), np.float32)


def plain(colour: Floats) -> Material:
    return Material(colour, colour)


def muted(rng: np.random.Generator, patterns: tuple[str, ...], period: float) -> Material:
    """Choose a greyish surface for floors and walls."""
    hue, value = rng.random(), rng.uniform(0.5, 0.8)
    return Material(
        hsv(hue, rng.uniform(0.05, 0.3), value),
        hsv(hue + rng.normal(0, 0.06), rng.uniform(0.05, 0.35), value * rng.uniform(0.5, 0.72)),
        str(rng.choice(patterns)),
        period * rng.uniform(0.8, 1.3),
        rng.random(),
    )


def paints(rng: np.random.Generator, count: int, contrast: float) -> list[Material]:
    """Choose the objects' paints. `contrast`, in 0..1, is how far a pattern strays from the main colour."""
    chosen: list[Material] = []
    for _ in range(count):
        if chosen and rng.random() < LOOK_ALIKE:
            chosen.append(replace(chosen[rng.integers(len(chosen))], shift=rng.random()))
            continue
        colour = hsv(rng.random(), rng.uniform(0.45, 0.9), rng.uniform(0.65, 1))
        other = hsv(rng.random(), rng.uniform(0, 0.7), rng.uniform(0.3, 1))
        accent = colour + contrast * (other - colour)
        pattern = str(rng.choice(ON_OBJECTS))
        chosen.append(
            Material(colour, accent, pattern, rng.uniform(2, 3.5), rng.random(), rng.uniform(0, 0.25))
        )
    return chosen


def painted(model: Model, paint: Material, place: tuple[float, float, float]) -> list[tuple[Mesh, Material]]:
    """Paint the model's parts and move them to `place`. They differ in brightness only."""
    return [
        (mesh.moved(place), replace(paint, colour=paint.colour * tone, accent=paint.accent * tone))
        for mesh, tone in model
    ]


def _noise(rng: np.random.Generator, falloff: float) -> NDArray[np.float64]:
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
