"""Lay out `orbit-simple` and `orbit-complex`, in which a camera circles a tight group of still objects."""

from collections.abc import Callable

import numpy as np

from amodalbench.scenes.config import Recipe
from amodalbench.scenes.materials import muted, painted, paints
from amodalbench.scenes.meshes import Model, box, cone, cylinder, lathe, points_of, posed, sphere, torus
from amodalbench.scenes.outdoors import Parts, foliage, sky_and_ground, tree
from amodalbench.scenes.world import Body, Camera, World, direction

Maker = Callable[[np.random.Generator], Model]

FOCAL = 35 / 32  # in image widths: Kubric's 35 mm lens on a 32 mm sensor
DISTANCE = 8.2


def _cylinder(rng: np.random.Generator) -> Model:
    upright = cylinder().scaled(1.05, 1.05, rng.uniform(1.1, 1.7))
    return [(upright.turned("x", 90) if rng.random() < 0.3 else upright, 1)]


SIMPLE: dict[str, Maker] = {
    "cube": lambda rng: [(box((1.05, 1.05, rng.uniform(1.0, 1.3))), 1)],
    "sphere": lambda rng: [(sphere().scaled(1.35), 1)],
    "cylinder": _cylinder,
    "cone": lambda rng: [(cone().scaled(1.35, 1.35, rng.uniform(1.5, 2)), 1)],
    "torus": lambda rng: [(torus(0.32).scaled(1.5).turned("x", rng.uniform(55, 90)), 1)],
}


def _mug(rng: np.random.Generator) -> Model:
    cup = lathe(((0, 0), (0.44, 0), (0.5, 1), (0.42, 1), (0.38, 0.15), (0, 0.15)))
    height = rng.uniform(1.15, 1.45)
    handle = torus(0.24).scaled(0.85).turned("x", 90).moved((0.55, 0, height / 2))
    return [(cup.scaled(1.1, 1.1, height), 1), (handle, 0.85)]


def _chair(rng: np.random.Generator) -> Model:
    seat, back = rng.uniform(0.65, 0.85), rng.uniform(0.8, 1.05)
    legs = [(box((0.22, 0.22, seat), (x, y, seat / 2)), 0.8) for x in (-0.39, 0.39) for y in (-0.39, 0.39)]
    return [
        (box((1.04, 1.04, 0.24), (0, 0, seat)), 1),
        (box((0.22, 1, back), (-0.39, 0, seat + back / 2)), 1),
        *legs,
    ]


def _lamp(rng: np.random.Generator) -> Model:
    stem = rng.uniform(0.85, 1.2)
    shade = lathe(((0, 0), (0.7, 0), (0.34, 0.8), (0, 0.8)))
    foot = lathe(((0, 0), (0.46, 0), (0.46, 0.1), (0.14, 0.28), (0.14, 1), (0, 1)))
    return [(shade.moved((0, 0, stem)), 1), (foot.scaled(1, 1, stem), 0.8)]


def _rocket(rng: np.random.Generator) -> Model:
    hull = lathe(((0, 0.2), (0.28, 0.2), (0.41, 0.7), (0.41, 1.25), (0.27, 1.75), (0, 2.15)))
    fin = cone(4).scaled(1.45, 0.3, rng.uniform(0.9, 1.1)).moved((0, 0, 0.5))
    return [(hull, 1), (fin, 0.8), (fin.turned("z", 90), 0.8)]


def _snowman(rng: np.random.Generator) -> Model:
    head = rng.uniform(0.72, 0.88)
    hat = lathe(((0, 0), (0.4, 0), (0.4, 0.08), (0.24, 0.08), (0.24, 0.36), (0, 0.36)))
    return [
        (sphere().scaled(1.25, 1.25, 1.15), 1),
        (sphere().scaled(head).moved((0, 0, 0.42 + head / 2)), 1),
        (hat.moved((0, 0, 0.32 + head)), 0.7),
    ]


def _hourglass(rng: np.random.Generator) -> Model:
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


def simple_scene(recipe: Recipe, rng: np.random.Generator) -> World:
    return _scene(recipe, rng, SIMPLE, contrast=0.12, elevation=(11, 17))


def complex_scene(recipe: Recipe, rng: np.random.Generator) -> World:
    return _scene(recipe, rng, COMPLEX, contrast=0.65, elevation=(6, 11))


def _scene(
    recipe: Recipe,
    rng: np.random.Generator,
    makers: dict[str, Maker],
    contrast: float,
    elevation: tuple[float, float],
) -> World:
    objects = []
    discs = np.empty((0, 3))
    for paint in paints(rng, int(rng.integers(*recipe.objects, endpoint=True)), contrast):
        category = str(rng.choice(list(makers)))
        model = posed(makers[category](rng), rng.uniform(0.9, 1.3), rng.uniform(0, 360))
        radius = float(np.hypot(*points_of(model)[:, :2].T).max())
        x, y = _free_place(rng, discs, radius, recipe.spread)
        discs = np.vstack([discs, (x, y, radius)])
        objects.append(Body(category, painted(model, paint, (x, y, 0))))

    start, turn, pitch = rng.uniform(0, 360), rng.choice([-1, 1]) * recipe.step, rng.uniform(*elevation)
    target = np.array([*discs[:, :2].mean(0), 0.8])
    cameras = [
        Camera.looking(
            target + DISTANCE * direction(start + time * turn, pitch),
            target,
            FOCAL * recipe.width,
            recipe.height,
            recipe.width,
        )
        for time in range(recipe.frames + 1)
    ]
    # The sun stays on the camera's side for most of a short clip, where it shows the shapes best.
    sun = direction(start + 4 * turn + rng.uniform(-70, 70), rng.uniform(40, 65))
    return World(objects, Body("scenery", _landscape(rng)), cameras, sun)


def _free_place(
    rng: np.random.Generator, discs: np.ndarray, radius: float, spread: float
) -> tuple[float, float]:
    """Find a centre whose disc meets none of `discs` (x, y, radius), within `spread` if there is room."""
    while True:
        distance, angle = spread * np.sqrt(rng.random(64)), rng.uniform(0, 2 * np.pi, 64)
        x, y = distance * np.cos(angle), distance * np.sin(angle)
        free = (np.hypot(x - discs[:, :1], y - discs[:, 1:2]) > discs[:, 2:] + radius).all(0)
        if free.any():
            return float(x[free][0]), float(y[free][0])
        spread += 0.1


def _landscape(rng: np.random.Generator) -> Parts:
    """Place the scenery well outside the camera's circle."""
    parts = sky_and_ground(rng, muted(rng, ("grain", "tiles", "planks", "veins", "clouds"), 6), 90)
    hills = foliage(rng, 30)
    for azimuth in np.arange(0, 360, 36) + rng.uniform(0, 30, 10):
        width = rng.uniform(30, 50)
        parts.append(
            (sphere(1).scaled(width, width, rng.uniform(6, 20)).moved(65 * direction(azimuth, 0)), hills)
        )
    for azimuth in rng.uniform(0, 360, 14):
        x, y, _ = rng.uniform(26, 38) * direction(azimuth, 0)
        if rng.random() < 0.6:
            parts += tree(rng, x, y)
        else:
            width, length, height = rng.uniform(4, 8, 3)
            parts.append((box((width, length, height), (x, y, height / 2)), muted(rng, ("windows",), 8)))
    return parts
