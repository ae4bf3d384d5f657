"""Random outlines of the kinds that real things have.

An outline is a list of polygons (n, 2), to be filled together. x is right and y down, at any scale. `tilt` is
how far the camera looks down, in radians, so that the solids of one scene agree.
"""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.float64]
Outline = list[Points]

TURN = np.linspace(0, 2 * np.pi, 32, endpoint=False)
CIRCLE = np.stack([np.cos(TURN), np.sin(TURN)], axis=1)
CUBE = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], np.float64)


def box(rng: Generator, tilt: float) -> Outline:
    return _seen([CUBE * np.exp(rng.uniform(-1.5, 0, 3))], rng, tilt, fallen=0.15)


def turned(rng: Generator, tilt: float) -> Outline:
    """What a lathe makes: tins, cones, bowls and bottles, some with a handle."""
    height = np.exp(rng.uniform(-0.4, 2.0))
    kind = rng.random()
    if kind < 0.4:
        levels, radii = np.array([0, 1]), np.ones(2)
    elif kind < 0.6:
        levels, radii = np.array([0, 1]), rng.permutation([rng.uniform(0.1, 0.9), 1])
    elif kind < 0.75:
        levels, radii, height = np.array([0, 0.2, 0.55, 1]), np.array([0.45, 0.72, 0.92, 1]), height**0.3
    else:
        levels, radii = np.sort([0, *rng.uniform(0.3, 1, 3), 1]), np.array([1, 1, *rng.uniform(0.25, 1.1, 3)])
    rings = [
        np.insert(CIRCLE * radius, 1, -height * level, axis=1)
        for level, radius in zip(levels, radii, strict=True)
    ]
    parts = [np.vstack(pair) for pair in pairwise(rings)]
    if height < 3 and rng.random() < 0.25:
        arc = np.linspace(-1.5, 1.5, 6)
        path = np.stack([0.9 + 0.65 * np.cos(arc), height * (0.3 * np.sin(arc) - 0.5), 0 * arc], axis=1)
        parts += [np.vstack([a + 0.1 * CUBE, b + 0.1 * CUBE]) for a, b in pairwise(path)]
    return _seen(parts, rng, tilt, fallen=0.25)


def assembled(rng: Generator, tilt: float) -> Outline:
    """Blocks and rods joined square to each other, as in tools, vehicles and furniture."""
    body = np.exp(rng.uniform(-1.3, 0, 3))
    parts = [CUBE * body]
    rod = np.vstack([np.insert(CIRCLE[::2], 1, end, axis=1) for end in (-1, 1)])
    for _ in range(rng.integers(1, 5)):
        form = CUBE if rng.random() < 0.5 else np.roll(rod, rng.integers(3), axis=1)
        size, place = np.exp(rng.uniform(-2.4, -0.2, 3)), body * rng.uniform(-1, 1, 3)
        axis = rng.integers(3)
        place[axis] = rng.choice([-1, 1]) * (body[axis] + 0.7 * size[axis])
        parts.append(form * size + place)
        if rng.random() < 0.4:
            parts.append(parts[-1] * [1, 1, -1])
    return _seen(parts, rng, tilt, fallen=0.15)


def blob(rng: Generator, tilt: float) -> Outline:
    """From an ellipse to a lobed lump."""
    angles, waves = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(2, 8)[:, None]
    heights = rng.normal(0, 0.6 * rng.random() ** 2, (6, 1)) / waves**1.3
    radii = np.exp((heights * np.cos(waves * angles + rng.uniform(0, 2 * np.pi, (6, 1)))).sum(0))
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None]
    return [(points * [1, np.exp(-1.2 * rng.random() ** 2)]) @ _turn(rng.uniform(0, np.pi))]


def limbed(rng: Generator, tilt: float) -> Outline:
    """A trunk with a head and jointed limbs: people, animals and toys, from plump to spindly."""
    plump = rng.uniform(0.1, 0.5)
    trunk = CIRCLE * [1, rng.uniform(0.35, 0.9)] @ _turn(rng.choice([0, np.pi / 2]) + rng.normal(0, 0.3))
    neck = trunk[np.argmax(trunk @ [rng.normal(0, 0.8), -1])]
    head = neck * rng.uniform(1, 1.5)
    parts = [trunk, head + CIRCLE * rng.uniform(0.25, 0.65, 2), _rod(0.6 * neck, head, 0.25, 0.2)]
    for _ in range(rng.integers(1, 7)):
        start = 0.8 * trunk[rng.integers(len(trunk))]
        hangs = start[1] > 0 and rng.random() < 0.7
        angle = (np.pi / 2 if hangs else np.arctan2(start[1], start[0])) + rng.normal(0, 0.35)
        width = plump * rng.uniform(0.5, 1)
        for _ in range(rng.integers(1, 3)):
            end = start + rng.uniform(0.3, 1.1 - plump) * _turn(angle)[0]
            parts.append(_rod(start, end, width, 0.75 * width))
            start, angle, width = end, angle + rng.normal(0, 0.6), 0.75 * width
    return parts


def clump(rng: Generator, tilt: float) -> Outline:
    """Lumps in a chain, whose notches look like the bites of an occluder and are not."""
    parts, centre = [], np.zeros(2)
    for _ in range(rng.integers(2, 6)):
        size = rng.uniform(0.4, 1)
        parts.append(centre + size * blob(rng, tilt)[0])
        centre = parts[rng.integers(len(parts))][rng.integers(64)]
    return parts


def polygon(rng: Generator, tilt: float) -> Outline:
    """Straight edges, as a hand labels them: from a triangle to a ragged patch."""
    corners = int(np.exp(rng.uniform(1.1, 3.3)))
    angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
    radii = 1 - rng.uniform(0, 0.7) * rng.random(corners)
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None]
    return [(points @ _turn(rng.uniform(0, 7)) * [1, rng.uniform(0.35, 1)]) @ _turn(rng.uniform(0, 7))]


def bent(rng: Generator, tilt: float) -> Outline:
    """A thick stroke: a stick, a banana, an elbow or most of a ring."""
    start, angle, curve, width = np.zeros(2), rng.uniform(0, 7), rng.normal(0, 0.35), rng.uniform(0.3, 1.3)
    parts = []
    for _ in range(rng.integers(4, 11)):
        end = start + _turn(angle)[0]
        parts.append(_rod(start, end, width, width))
        start, angle = end, angle + curve + (rng.random() < 0.12) * rng.normal(0, 1.2)
    return parts


# Each kind, with its share of all objects.
KINDS: dict[Callable[[Generator, float], Outline], float] = {
    box: 0.25,
    turned: 0.19,
    assembled: 0.14,
    blob: 0.08,
    limbed: 0.18,
    clump: 0.06,
    polygon: 0.06,
    bent: 0.04,
}


def _seen(parts: list[Points], rng: Generator, tilt: float, fallen: float) -> Outline:
    """Convex solids (n, 3) in perspective, turned about the vertical. `fallen` is the chance of a lean."""
    lean = rng.choice([np.pi / 2, rng.uniform(0, np.pi)]) if rng.random() < fallen else 0
    yaw = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.normal(0, 0.12)
    rotation = _about(2, lean) @ _about(1, yaw) @ _about(0, tilt)
    points = np.vstack(parts)
    centre, radius = points.mean(0), np.linalg.norm(np.ptp(points, axis=0)) / 2
    camera = radius * np.array([rng.normal(0, 0.7), 0, rng.uniform(3.5, 12)])
    placed = [(part - centre) @ rotation + camera for part in parts]
    return [_hull(part[:, :2] / part[:, 2:]) for part in placed]


def _rod(start: Points, end: Points, start_radius: float, end_radius: float) -> Points:
    return _hull(np.vstack([start + start_radius * CIRCLE, end + end_radius * CIRCLE]))


def _hull(points: Points) -> Points:
    return cv2.convexHull(points.astype(np.float32))[:, 0].astype(np.float64)


def _turn(angle: float) -> Points:
    """Turns row vectors. Its first row is the unit vector at that angle."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _about(axis: int, angle: float) -> Points:
    return cv2.Rodrigues(-angle * np.eye(3)[axis])[0].astype(np.float64)
