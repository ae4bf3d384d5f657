"""Lay out `street`: vehicles and people, seen from a car. Units are metres, and the road runs along x."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from amodalbench.scenes import world
from amodalbench.scenes.config import Recipe
from amodalbench.scenes.meshes import Model, box, cylinder, frustum, points_of, posed, sphere, torus
from amodalbench.scenes.world import Body, Material, Parts, World, direction, hsv, muted, painted, paints

FOCAL = 0.85  # in image widths
NEAREST = 8.0  # how far ahead of the camera objects begin
KERB = 5.6  # from the camera's line to the pavement, on either side
GLASS, RUBBER = 0.35, 0.2


def _wheels(axle: float, track: float, diameter: float) -> Model:
    wheel = cylinder(12).scaled(diameter, diameter, 0.26).turned("x", 90)
    return [(wheel.moved((x, y, diameter / 2)), RUBBER) for x in (-axle, axle) for y in (-track, track)]


def _car(rng: Generator) -> Model:
    length, cabin, offset = rng.uniform(3.7, 4.4), rng.uniform(2.3, 2.8), rng.uniform(-0.5, -0.1)
    return [
        (frustum((length, 1.75, 0.66), (0.95, 0.95), (0, 0, 0.6)), 1),
        (frustum((cabin, 1.62, 0.52), (0.6, 0.8), (offset, 0, 1.19)), GLASS),
        (box((0.62 * cabin, 1.32, 0.08), (offset, 0, 1.48)), 1),
        *_wheels(0.31 * length, 0.78, 0.68),
    ]


def _van(rng: Generator) -> Model:
    length = rng.uniform(4.2, 4.9)
    return [
        (box((length, 1.85, 1.0), (0, 0, 0.82)), 1),
        (frustum((length - 0.6, 1.8, 0.55), (0.88, 0.92), (-0.3, 0, 1.59)), GLASS),
        (frustum((0.89 * (length - 0.6), 1.68, 0.3), (0.95, 0.88), (-0.3, 0, 2.01)), 1),
        *_wheels(0.32 * length, 0.83, 0.74),
    ]


def _truck(rng: Generator) -> Model:
    load = rng.uniform(1.9, 2.3)
    return [
        (box((3.7, 2.05, load), (-0.85, 0, 0.85 + load / 2)), 1),
        (box((1.5, 1.9, 1.0), (1.9, 0, 1.0)), 0.9),
        (frustum((1.45, 1.85, 0.6), (0.8, 0.92), (1.9, 0, 1.8)), GLASS),
        (box((1.2, 1.72, 0.12), (1.9, 0, 2.15)), 0.9),
        (box((5, 1.5, 0.35), (0, 0, 0.68)), RUBBER),
        *_wheels(1.7, 0.88, 0.92),
    ]


def _person(stride: float, lean: float) -> Model:
    """Build a person with the hips at the origin. Angles are in degrees."""
    leg, arm = box((0.22, 0.22, 0.88), (0, 0, -0.42)), box((0.15, 0.15, 0.62), (0, 0, -0.3))
    upper = [(box((0.32, 0.48, 0.64), (0, 0, 0.3)), 1.0), (sphere(1).scaled(0.32).moved((0, 0, 0.76)), 0.85)]
    for side in (-1, 1):
        upper.append((arm.turned("y", side * stride - 3 * lean).moved((0, 0.3 * side, 0.58)), 0.9))
    legs = [(leg.turned("y", -side * stride).moved((0, 0.13 * side, 0)), 0.6) for side in (-1, 1)]
    return [(mesh.turned("y", lean), tone) for mesh, tone in upper] + legs


def _cyclist(rng: Generator) -> Model:
    wheel = torus(0.18).scaled(0.76).turned("x", 90)
    rider = [(mesh.moved((-0.2, 0, 1.05)), tone) for mesh, tone in _person(rng.uniform(5, 20), 22)]
    frame = [(box((1.1, 0.1, 0.14), (0, 0, 0.7)), 0.8), (box((0.1, 0.12, 0.8), (0.52, 0, 0.78)), 0.8)]
    return [*rider, *frame, *((wheel.moved((x, 0, 0.38)), RUBBER) for x in (-0.56, 0.56))]


CLASSES: dict[str, Callable[[Generator], Model]] = {
    "car": _car,
    "van": _van,
    "truck": _truck,
    "pedestrian": lambda rng: _person(rng.uniform(5, 25), 0),
    "cyclist": _cyclist,
}


class Lane(NamedTuple):
    """Everything in a lane moves at one speed, so nothing collides."""

    y: float
    heading: float  # degrees
    speed: tuple[float, float]  # its range, as a multiple of the camera's
    classes: tuple[str, ...]  # drawn evenly
    share: float  # of the objects


VEHICLES = ("car", "car", "car", "car", "van", "truck")
PEOPLE = ("pedestrian", "pedestrian", "cyclist")
LANES = (
    Lane(0.0, 0, (0.8, 1.2), VEHICLES, 0.08),
    Lane(3.4, 180, (-0.6, -0.2), VEHICLES, 0.26),
    Lane(-4.2, 0, (0, 0), VEHICLES, 0.26),
    Lane(-2.2, 0, (0.3, 0.7), PEOPLE, 0.14),
    Lane(KERB + 0.3, 180, (-0.2, -0.1), PEOPLE, 0.13),
    Lane(-KERB - 0.9, 0, (0.1, 0.2), PEOPLE, 0.13),
)


def street_scene(recipe: Recipe, rng: Generator) -> World:
    travel = recipe.step * recipe.frames
    speeds = [recipe.step * rng.uniform(*lane.speed) for lane in LANES]
    taken: list[list[tuple[float, float]]] = [[] for _ in LANES]
    objects = []
    for paint in paints(rng, int(rng.integers(*recipe.objects, endpoint=True)), contrast=0.1):
        reach = recipe.spread
        while True:
            number = rng.choice(len(LANES), p=[lane.share for lane in LANES])
            lane = LANES[number]
            category = str(rng.choice(lane.classes))
            model = posed(CLASSES[category](rng), rng.uniform(0.95, 1.08), lane.heading + rng.uniform(-4, 4))
            half = float(points_of(model)[:, 0].max())
            x = NEAREST + half + rng.uniform(0, reach) + max(0, travel - speeds[number] * recipe.frames) / 2
            if all(abs(x - other) > half + other_half + 0.5 for other, other_half in taken[number]):
                break
            reach += 0.5
        taken[number].append((x, half))
        velocity = np.array([speeds[number], 0, 0], np.float32)
        objects.append(Body(category, painted(model, paint, (x, lane.y, 0)), velocity))

    drift, yaw, steer = rng.uniform(-0.5, 0.5), rng.uniform(-7, 7), rng.uniform(-5, 5)
    cameras, focal = [], FOCAL * recipe.width
    for time in range(recipe.frames + 1):
        position = np.array([time * recipe.step, drift, 1.7])
        ahead = position + direction(yaw + steer * time / recipe.frames, -2.5)
        cameras.append(world.Camera.looking(position, ahead, focal, recipe.height, recipe.width))
    sun = direction(180 + rng.uniform(-70, 70), rng.uniform(35, 65))
    return World(objects, Body("scenery", _roadside(rng, travel + recipe.spread + 70)), cameras, sun)


def _roadside(rng: Generator, length: float) -> Parts:
    grey = rng.uniform(0.36, 0.52)
    asphalt = Material(hsv(0.6, 0.05, grey), hsv(0.6, 0.08, 0.75 * grey), "grain", 7, rng.random())
    parts = world.sky_and_ground(rng, asphalt, length + 40)
    paving, white = muted(rng, ("tiles",), 5), Material(hsv(0, 0, 0.88), hsv(0, 0, 0.88))
    for x in np.arange(rng.uniform(0, 5), length, 5):
        parts.append((box((2.2, 0.16, 0.004), (x, 1.7, 0)), white))
    for side in (-1, 1):
        parts.append((box((2 * length, 40, 0.004), (0, side * (KERB - 0.2 + 20), 0)), paving))
        x = 0.0
        while x < length:
            front, height, setback = rng.uniform(7, 14), rng.uniform(5, 13), rng.uniform(5, 7)
            house = box((front, 8, height), (x + front / 2, side * (KERB + setback + 4), height / 2))
            parts.append((house, muted(rng, ("windows",), 9)))
            if rng.random() < 0.6:
                parts += world.tree(rng, x + rng.uniform(0, front), side * (KERB + 3.8))
            x += front + rng.uniform(0, 3)
    return parts
