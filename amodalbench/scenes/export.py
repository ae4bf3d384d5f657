"""Turn a recipe into pixel files and labels."""

import io
from collections.abc import Iterable
from pathlib import Path

import cv2
import msgspec
import numpy as np

from amodalbench.data.schema import Dataset, FlowFile, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.masks import rle
from amodalbench.scenes import orbit, street, tabletop
from amodalbench.scenes.casting import Caster, View
from amodalbench.scenes.config import NAMES, SPLITS, Recipe
from amodalbench.scenes.shading import Shader
from amodalbench.scenes.world import World

# Each set's class names, and the function that draws one of its scenes.
LAYOUTS = {
    "orbit-simple": (tuple(orbit.SIMPLE), orbit.simple_scene),
    "orbit-complex": (tuple(orbit.COMPLEX), orbit.complex_scene),
    "street": (tuple(street.CLASSES), street.street_scene),
    "tabletop": (tuple(tabletop.PRODUCTS), tabletop.tabletop_scene),
}
ATTEMPTS = 200
# Splits have separate ids, so predictions for one are refused on another.
IDS_PER_SPLIT = 10_000_000


class SceneLabels(msgspec.Struct):
    """One scene's share of a Dataset. Ids are unset, and `Instance.frame` counts within the scene."""

    frames: list[Frame]
    instances: list[Instance]


def scene_rng(recipe: Recipe, index: int) -> np.random.Generator:
    """Give each scene its own random stream, whatever process draws it and in whatever order."""
    return np.random.default_rng([recipe.seed, NAMES.index(recipe.name), SPLITS.index(recipe.split), index])


def draw_scene(recipe: Recipe, rng: np.random.Generator) -> tuple[World, list[View]]:
    """Draw scenes until every frame of one has a true depth order and shows enough of each object."""
    _, layout = LAYOUTS[recipe.name]
    for _ in range(ATTEMPTS):
        scene = layout(recipe, rng)
        caster = Caster(scene)
        views = []
        for time in range(recipe.frames):
            view = caster.view(time)
            if (
                view is None
                or (view.visible.sum((1, 2)) < recipe.min_visible * view.amodal.sum((1, 2))).any()
            ):
                break
            views.append(view)
        else:
            return scene, views
    raise BadInput(
        f"scenes.yaml: {recipe.name}: no usable scene in {ATTEMPTS} attempts. "
        "Lower `objects` or `min_visible`, or raise `spread`."
    )


def write_scene(recipe: Recipe, index: int, root: Path, labels_path: Path) -> None:
    """Write the pixels under `root` and then the labels, whose presence marks the scene as done."""
    rng = scene_rng(recipe, index)
    scene, views = draw_scene(recipe, rng)
    share = recipe.labelled if recipe.split == "train" else 1.0
    labelled = rng.permutation(recipe.frames) < max(1, round(share * recipe.frames))
    classes, _ = LAYOUTS[recipe.name]
    video = recipe.frames > 1
    name = f"{recipe.split}-{index:05d}"
    shader = Shader(scene)
    labels = SceneLabels([], [])
    for time, view in enumerate(views):
        stem = f"{name}/{time:03d}" if video else f"images/{name}"
        frame = Frame(0, f"{stem}.png", recipe.height, recipe.width, intrinsics=view.camera.intrinsics)
        write_atomic(root / frame.path, cv2.imencode(".png", shader.rgb(view)[..., ::-1])[1].tobytes())
        if video:
            frame.video_id, frame.index, frame.flow = name, time, FlowFile(f"{stem}.flow.npz", "npz")
            packed = io.BytesIO()
            np.savez_compressed(packed, flow=view.flow(scene).astype(np.float16))
            write_atomic(root / frame.flow.path, packed.getvalue())
        labels.frames.append(frame)
        labels.instances += [
            Instance(
                frame=time,
                category_id=classes.index(body.category) + 1,
                amodal=rle.encode(view.amodal[number]) if labelled[time] else None,
                visible=rle.encode(view.visible[number]),
                track_id=number + 1 if video else None,
                depth_order=view.order.index(number),
            )
            for number, body in enumerate(scene.objects)
            if view.visible[number].any()
        ]
    write_atomic(labels_path, msgspec.json.encode(labels))


def join_scenes(recipe: Recipe, root: Path, scenes: Iterable[SceneLabels]) -> Dataset:
    frames: list[Frame] = []
    instances: list[Instance] = []
    for scene in scenes:
        for instance in scene.instances:
            instance.frame += len(frames)
        frames += scene.frames
        instances += scene.instances
    first_id = SPLITS.index(recipe.split) * IDS_PER_SPLIT + 1
    for id_, frame in enumerate(frames, first_id):
        frame.id = id_
    for id_, instance in enumerate(instances, first_id):
        instance.id = id_
    classes, _ = LAYOUTS[recipe.name]
    return Dataset(recipe.name, "amodalbench", root, dict(enumerate(classes, 1)), frames, instances)
