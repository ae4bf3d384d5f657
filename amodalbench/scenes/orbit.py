"""Lay out `orbit-simple`, `orbit-complex` and `tabletop`, whose camera circles a group of still objects."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from amodalbench.scenes import meshes, world
from amodalbench.scenes.config import Recipe
from amodalbench.scenes.meshes import Floats, Model, box, cone, cylinder, lathe, posed, sphere, torus
from amodalbench.scenes.world import Body, Camera, Parts, World, direction, muted, painted, paints

Maker = Callable[[Generator], Model]

FOCAL = 35 / 32  # in image widths: Kubric's 35 mm lens on a 32 mm sensor
DISTANCE = 8.2
TABLE_DISTANCE = 24.0
TABLE_VIEW = 8.0  # the width of table that the camera sees


def _cylinder(rng: Generator) -> Model:
    upright = cylinder().scaled(1.05, 1.05, rng.uniform(1.1, 1.7))
    return [(upright.turned("x", 90) if rng.random() < 0.3 else upright, 1)]


SIMPLE: dict[str, Maker] = {
    "cube": lambda rng: [(box((1.05, 1.05, rng.uniform(1.0, 1.3))), 1)],
    "sphere": lambda rng: [(sphere().scaled(1.35), 1)],
    "cylinder": _cylinder,
    "cone": lambda rng: [(cone().scaled(1.35, 1.35, rng.uniform(1.5, 2)), 1)],
    "torus": lambda rng: [(torus(0.32).scaled(1.5).turned("x", rng.uniform(55, 90)), 1)],
}


def _mug(rng: Generator) -> Model:
    cup = lathe(((0, 0), (0.44, 0), (0.5, 1), (0.42, 1), (0.38, 0.15), (0, 0.15)))
    height = rng.uniform(1.15, 1.45)
    handle = torus(0.24).scaled(0.85).turned("x", 90).moved((0.55, 0, height / 2))
    return [(cup.scaled(1.1, 1.1, height), 1), (handle, 0.85)]


def _chair(rng: Generator) -> Model:
    seat, back = rng.uniform(0.65, 0.85), rng.uniform(0.8, 1.05)
    legs = [(box((0.22, 0.22, seat), (x, y, seat / 2)), 0.8) for x in (-0.39, 0.39) for y in (-0.39, 0.39)]
    return [
        (box((1.04, 1.04, 0.24), (0, 0, seat)), 1),
        (box((0.22, 1, back), (-0.39, 0, seat + back / 2)), 1),
        *legs,
    ]


def _lamp(rng: Generator) -> Model:
    stem = rng.uniform(0.85, 1.2)
    shade = lathe(((0, 0), (0.7, 0), (0.34, 0.8), (0, 0.8)))
    foot = lathe(((0, 0), (0.46, 0), (0.46, 0.1), (0.14, 0.28), (0.14, 1), (0, 1)))
    return [(shade.moved((0, 0, stem)), 1), (foot.scaled(1, 1, stem), 0.8)]


def _rocket(rng: Generator) -> Model:
    hull = lathe(((0, 0.2), (0.28, 0.2), (0.41, 0.7), (0.41, 1.25), (0.27, 1.75), (0, 2.15)))
    fin = cone(4).scaled(1.45, 0.3, rng.uniform(0.9, 1.1)).moved((0, 0, 0.5))
    return [(hull, 1), (fin, 0.8), (fin.turned("z", 90), 0.8)]


def _snowman(rng: Generator) -> Model:
    head = rng.uniform(0.72, 0.88)
    hat = lathe(((0, 0), (0.4, 0), (0.4, 0.08), (0.24, 0.08), (0.24, 0.36), (0, 0.36)))
    return [
        (sphere().scaled(1.25, 1.25, 1.15), 1),
        (sphere().scaled(head).moved((0, 0, 0.42 + head / 2)), 1),
        (hat.moved((0, 0, 0.32 + head)), 0.7),
    ]


def _hourglass(rng: Generator) -> Model:
    height = rng.uniform(1.4, 1.85)
    glass = lathe(((0, 0), (0.52, 0), (0.44, 0.22), (0.13, 0.5), (0.44, 0.78), (0.52, 1), (0, 1)))
    lid = cylinder().scaled(1.25, 1.25, 0.16)
    return [(glass.scaled(1, 1, height), 1), (lid, 0.8), (lid.moved((0, 0, height)), 0.8)]


COMPLEX: dict[str, Maker] = {
    "mug": _mug,
    "chair": _chair,
    "lamp": _lamp,
    "rocket": _rocket,
    "snowman": _snowman,
    "hourglass": _hourglass,
}


def _circling(
    recipe: Recipe, target: np.ndarray, distance: float, focal: float, start: float, turn: float, pitch: float
) -> list[Camera]:
    """Return cameras that look at the target, and go round it by `turn` degrees a frame."""
    places = (target + distance * direction(start + time * turn, pitch) for time in range(recipe.frames + 1))
    return [Camera.looking(place, target, focal, recipe.height, recipe.width) for place in places]


def _orbit_scene(
    recipe: Recipe, rng: Generator, makers: dict[str, Maker], contrast: float, elevation: tuple[float, float]
) -> World:
    objects = []
    discs = np.empty((0, 3))
    for paint in paints(rng, int(rng.integers(*recipe.objects, endpoint=True)), contrast):
        category = str(rng.choice(list(makers)))
        model = posed(makers[category](rng), rng.uniform(0.9, 1.3), rng.uniform(0, 360))
        radius = float(np.hypot(*meshes.points_of(model)[:, :2].T).max())
        x, y = _free_place(rng, discs, radius, recipe.spread)
        discs = np.vstack([discs, (x, y, radius)])
        objects.append(Body(category, painted(model, paint, (x, y, 0))))

    start, turn, pitch = rng.uniform(0, 360), rng.choice([-1, 1]) * recipe.step, rng.uniform(*elevation)
    target = np.array([*discs[:, :2].mean(0), 0.8])
    cameras = _circling(recipe, target, DISTANCE, FOCAL * recipe.width, start, turn, pitch)
    # The sun stays on the camera's side for most of a short clip, where it shows the shapes best.
    sun = direction(start + 4 * turn + rng.uniform(-70, 70), rng.uniform(40, 65))
    return World(objects, Body("scenery", _landscape(rng)), cameras, sun)


simple_scene = partial(_orbit_scene, makers=SIMPLE, contrast=0.12, elevation=(11, 17))
complex_scene = partial(_orbit_scene, makers=COMPLEX, contrast=0.65, elevation=(6, 11))


def _free_place(rng: Generator, discs: np.ndarray, radius: float, spread: float) -> tuple[float, float]:
    """Find a centre whose disc meets none of `discs` (x, y, radius), within `spread` if there is room."""
    while True:
        distance, angle = spread * np.sqrt(rng.random(64)), rng.uniform(0, 2 * np.pi, 64)
        x, y = distance * np.cos(angle), distance * np.sin(angle)
        free = (np.hypot(x - discs[:, :1], y - discs[:, 1:2]) > discs[:, 2:] + radius).all(0)
        if free.any():
            return float(x[free][0]), float(y[free][0])
        spread += 0.1


def _landscape(rng: Generator) -> Parts:
    """Place the scenery well outside the camera's circle."""
    parts = world.sky_and_ground(rng, muted(rng, ("grain", "tiles", "planks", "veins", "clouds"), 6), 90)
    hills = world.foliage(rng, 30)
    for azimuth in np.arange(0, 360, 36) + rng.uniform(0, 30, 10):
        width = rng.uniform(30, 50)
        hill = sphere(1).scaled(width, width, rng.uniform(6, 20))
        parts.append((hill.moved(65 * direction(azimuth, 0)), hills))
    for azimuth in rng.uniform(0, 360, 14):
        x, y, _ = rng.uniform(26, 38) * direction(azimuth, 0)
        if rng.random() < 0.6:
            parts += world.tree(rng, x, y)
        else:
            width, length, height = rng.uniform(4, 8, 3)
            parts.append((box((width, length, height), (x, y, height / 2)), muted(rng, ("windows",), 8)))
    return parts


def _carton(rng: Generator) -> Model:
    return [(meshes.frustum((rng.uniform(2.1, 2.5), rng.uniform(1.5, 1.8), 0.45), (0.9, 0.86), (0, 0, 0)), 1)]


def _tin(rng: Generator) -> Model:
    tin = lathe(((0, 0), (1.1, 0), (1.1, 0.3), (0.95, 0.45), (0, 0.45)), 28)
    return [(tin.scaled(1, 1, rng.uniform(0.8, 1.2)), 1)]


def _bottle(rng: Generator) -> Model:
    flask = lathe(((0, 0), (0.5, 0), (0.6, 0.12), (0.6, 1.7), (0.25, 2.25), (0.25, 2.9), (0, 2.9)))
    cap = lathe(((0, 2.9), (0.3, 2.9), (0.3, 3.2), (0, 3.2)))
    girth = rng.uniform(0.95, 1.15)
    return [(mesh.scaled(0.55, girth, 1).turned("y", 90), tone) for mesh, tone in ((flask, 1), (cap, 0.75))]


PRODUCTS: dict[str, Maker] = {
    "carton": _carton,
    "tin": _tin,
    "bottle": _bottle,
    "doughnut": lambda rng: [(torus(0.29).scaled(2.55, 2.55, rng.uniform(1.7, 2.1)), 1)],
    "star": lambda rng: [(meshes.star(5, 0.52).scaled(3.1, 3.1, rng.uniform(0.6, 0.8)), 1)],
}


def tabletop_scene(recipe: Recipe, rng: Generator) -> World:
    objects = []
    pile: list[tuple[Floats, float]] = []  # each product's outline on the table, and the height of its top
    places = np.empty((0, 2))
    for paint in paints(rng, int(rng.integers(*recipe.objects, endpoint=True)), contrast=0.25):
        category = str(rng.choice(list(PRODUCTS)))
        model = posed(PRODUCTS[category](rng), rng.uniform(0.9, 1.2), rng.uniform(0, 360))
        x, y = _place_on_pile(rng, places, recipe.spread)
        places = np.vstack([places, (x, y)])
        points = meshes.points_of(model)
        outline = cv2.convexHull(points[:, :2] + np.array([x, y], np.float32))
        under = [top for other, top in pile if cv2.intersectConvexConvex(outline, other)[0] > 0]
        rest = max(under, default=0)
        pile.append((outline, rest + float(points[:, 2].max())))
        objects.append(Body(category, painted(model, paint, (x, y, rest))))

    table = box((60, 60, 1), (0, 0, -0.5)), muted(rng, ("planks", "grain", "veins", "tiles"), 9)
    start, pitch = rng.uniform(0, 360), rng.uniform(82, 88)
    focal = recipe.width * TABLE_DISTANCE / TABLE_VIEW
    cameras = _circling(recipe, np.zeros(3), TABLE_DISTANCE, focal, start, recipe.step, pitch)
    sun = direction(rng.uniform(0, 360), rng.uniform(66, 78))
    return World(objects, Body("scenery", [table]), cameras, sun)


def _place_on_pile(rng: Generator, places: np.ndarray, spread: float) -> tuple[float, float]:
    """Find a spot that half covers an earlier product, or the nearest to that of a few tries."""
    tries = rng.uniform(-spread, spread, (12, 2))
    gaps = np.linalg.norm(tries[:, None] - places, axis=2).min(1, initial=2 * spread)
    x, y = tries[np.abs(gaps - rng.uniform(1.0, 2.0)).argmin()]
    return float(x), float(y)
