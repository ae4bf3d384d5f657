"""Lay out `tabletop`: products piled on a table, under an overhead camera."""

from collections.abc import Callable

import cv2
import numpy as np

from amodalbench.scenes.config import Recipe
from amodalbench.scenes.materials import muted, painted, paints
from amodalbench.scenes.meshes import Floats, Model, box, frustum, lathe, points_of, posed, star, torus
from amodalbench.scenes.world import Body, Camera, World, direction

DISTANCE = 24.0
VIEW = 8.0  # the width of table that the camera sees


def _carton(rng: np.random.Generator) -> Model:
    return [(frustum((rng.uniform(2.1, 2.5), rng.uniform(1.5, 1.8), 0.45), (0.9, 0.86), (0, 0, 0)), 1)]


def _tin(rng: np.random.Generator) -> Model:
    tin = lathe(((0, 0), (1.1, 0), (1.1, 0.3), (0.95, 0.45), (0, 0.45)), 28)
    return [(tin.scaled(1, 1, rng.uniform(0.8, 1.2)), 1)]


def _bottle(rng: np.random.Generator) -> Model:
    flask = lathe(((0, 0), (0.5, 0), (0.6, 0.12), (0.6, 1.7), (0.25, 2.25), (0.25, 2.9), (0, 2.9)))
    cap = lathe(((0, 2.9), (0.3, 2.9), (0.3, 3.2), (0, 3.2)))
    girth = rng.uniform(0.95, 1.15)
    return [(mesh.scaled(0.55, girth, 1).turned("y", 90), tone) for mesh, tone in ((flask, 1), (cap, 0.75))]


PRODUCTS: dict[str, Callable[[np.random.Generator], Model]] = {
    "carton": _carton,
    "tin": _tin,
    "bottle": _bottle,
    "doughnut": lambda rng: [(torus(0.29).scaled(2.55, 2.55, rng.uniform(1.7, 2.1)), 1)],
    "star": lambda rng: [(star(5, 0.52).scaled(3.1, 3.1, rng.uniform(0.6, 0.8)), 1)],
}


def tabletop_scene(recipe: Recipe, rng: np.random.Generator) -> World:
    objects = []
    pile: list[tuple[Floats, float]] = []  # each product's outline on the table, and the height of its top
    places = np.empty((0, 2))
    for paint in paints(rng, int(rng.integers(*recipe.objects, endpoint=True)), contrast=0.25):
        category = str(rng.choice(list(PRODUCTS)))
        model = posed(PRODUCTS[category](rng), rng.uniform(0.9, 1.2), rng.uniform(0, 360))
        x, y = _place(rng, places, recipe.spread)
        places = np.vstack([places, (x, y)])
        points = points_of(model)
        outline = cv2.convexHull(points[:, :2] + np.array([x, y], np.float32))
        rest = max(
            (top for other, top in pile if cv2.intersectConvexConvex(outline, other)[0] > 0), default=0
        )
        pile.append((outline, rest + float(points[:, 2].max())))
        objects.append(Body(category, painted(model, paint, (x, y, rest))))

    table = box((60, 60, 1), (0, 0, -0.5)), muted(rng, ("planks", "grain", "veins", "tiles"), 9)
    start, pitch = rng.uniform(0, 360), rng.uniform(82, 88)
    focal = recipe.width * DISTANCE / VIEW
    cameras = [
        Camera.looking(
            DISTANCE * direction(start + time * recipe.step, pitch),
            (0, 0, 0),
            focal,
            recipe.height,
            recipe.width,
        )
        for time in range(recipe.frames + 1)
    ]
    return World(
        objects, Body("scenery", [table]), cameras, direction(rng.uniform(0, 360), rng.uniform(66, 78))
    )


def _place(rng: np.random.Generator, places: np.ndarray, spread: float) -> tuple[float, float]:
    """Find a spot that half covers an earlier product, or the nearest to that of a few tries."""
    tries = rng.uniform(-spread, spread, (12, 2))
    gaps = np.linalg.norm(tries[:, None] - places, axis=2).min(1, initial=2 * spread)
    x, y = tries[np.abs(gaps - rng.uniform(1.0, 2.0)).argmin()]
    return float(x), float(y)
