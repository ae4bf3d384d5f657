"""Build the scenery that the outdoor sets share."""

import numpy as np

from amodalbench.scenes.materials import Material, hsv
from amodalbench.scenes.meshes import Mesh, box, cylinder, sphere

Parts = list[tuple[Mesh, Material]]


def sky_and_ground(rng: np.random.Generator, ground: Material, radius: float) -> Parts:
    """Enclose the camera, so that every ray hits something and every pixel has a depth and a flow."""
    blue = hsv(rng.uniform(0.53, 0.64), rng.uniform(0.15, 0.55), rng.uniform(0.8, 0.97))
    cloud = hsv(rng.uniform(0.02, 0.15), rng.uniform(0, 0.2), 0.97)
    sky = Material(blue, cloud, "clouds", radius, rng.random(), glows=True)
    return [(box((2 * radius, 2 * radius, 1), (0, 0, -0.5)), ground), (sphere().scaled(2 * radius), sky)]


def foliage(rng: np.random.Generator, period: float) -> Material:
    hue = rng.uniform(0.14, 0.38)
    light, dark = hsv(hue, rng.uniform(0.25, 0.5), 0.65), hsv(hue + 0.04, 0.5, 0.35)
    return Material(light, dark, "grain", period, rng.random())


def tree(rng: np.random.Generator, x: float, y: float) -> Parts:
    """Build a tree that is at most 3.5 units wide."""
    height, width = rng.uniform(2, 3.2), rng.uniform(2.2, 3.5)
    bark = Material(hsv(0.08, 0.4, 0.45), hsv(0.08, 0.4, 0.3))
    return [
        (cylinder(6).scaled(0.35, 0.35, height).moved((x, y, height / 2)), bark),
        (sphere(1).scaled(width, width, 1.15 * width).moved((x, y, height + 0.4 * width)), foliage(rng, 5)),
    ]
