"""Write a split's pixels and labels in parallel, scene by scene, so that a killed run resumes."""

import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
from joblib import Parallel, delayed, parallel_config
from numpy.random import Generator
from tqdm import tqdm

from amodalbench.data.formats.native import write_native
from amodalbench.data.pixels import encode_image
from amodalbench.data.schema import Dataset, FlowFile, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.files import atomic, write_atomic
from amodalbench.masks import rle
from amodalbench.scenes import orbit, street
from amodalbench.scenes.config import NAMES, SPLITS, Recipe
from amodalbench.scenes.rendering import Caster, Shader, View
from amodalbench.scenes.world import World

# Each set's class names, and the function that draws one of its scenes.
LAYOUTS: dict[str, tuple[tuple[str, ...], Callable[[Recipe, Generator], World]]] = {
    "orbit-simple": (tuple(orbit.SIMPLE), orbit.simple_scene),
    "orbit-complex": (tuple(orbit.COMPLEX), orbit.complex_scene),
    "street": (tuple(street.CLASSES), street.street_scene),
    "tabletop": (tuple(orbit.PRODUCTS), orbit.tabletop_scene),
}
ATTEMPTS = 200
# Splits have separate ids, so predictions for one are refused on another.
IDS_PER_SPLIT = 10_000_000
PIXELS_WORTH_WORKERS = 2_000_000  # fewer are done before workers have started


def scene_rng(recipe: Recipe, index: int) -> Generator:
    """Give each scene its own random stream, whatever process draws it and in whatever order."""
    return np.random.default_rng([recipe.seed, NAMES.index(recipe.name), SPLITS.index(recipe.split), index])


def draw_scene(recipe: Recipe, rng: Generator) -> tuple[World, list[View]]:
    """Draw scenes until every frame of one has a true depth order and shows enough of each object."""
    _, layout = LAYOUTS[recipe.name]
    for _ in range(ATTEMPTS):
        scene = layout(recipe, rng)
        caster = Caster(scene)
        views = []
        for time in range(recipe.frames):
            view = caster.view(time)
            if not view or any(view.visible.sum((1, 2)) < recipe.min_visible * view.amodal.sum((1, 2))):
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
    labels = Dataset()
    for time, view in enumerate(views):
        stem = f"{name}/{time:03d}" if video else f"images/{name}"
        frame = Frame(0, f"{stem}.png", recipe.height, recipe.width, intrinsics=view.camera.intrinsics)
        write_atomic(root / frame.path, encode_image(shader.rgb(view), ".png"))
        if video:
            frame.video_id, frame.index, frame.flow = name, time, FlowFile(f"{stem}.flow.npz", "npz")
            with atomic(root / frame.flow.path) as partial, partial.open("wb") as file:
                np.savez_compressed(file, flow=view.flow(scene).astype(np.float16))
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
    write_atomic(labels_path, msgspec.json.encode({"frames": labels.frames, "instances": labels.instances}))


def write_split(recipe: Recipe, path: Path, jobs: int | None) -> None:
    """Write the scenes that are not done yet, and then their annotation file at `path`."""
    root = path.parent
    labels = [root / "pending" / f"{index}.json" for index in range(recipe.scenes)]
    missing = [index for index, file in enumerate(labels) if not file.exists()]
    if len(missing) * recipe.frames * recipe.height * recipe.width < PIXELS_WORTH_WORKERS:
        jobs = 1
    # Loky starts fresh interpreters and doesn't import the caller's script, so neither a loaded torch nor
    # a missing main guard matters. The short timeout also ends the workers of a killed parent.
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=5):
        tasks = (delayed(write_scene)(recipe, index, root, labels[index]) for index in missing)
        finished = Parallel(jobs or -1, batch_size=1, return_as="generator_unordered")(tasks)
        list(tqdm(finished, f"Generating {recipe.name} {recipe.split}", len(missing), delay=1, mininterval=2))
    classes, _ = LAYOUTS[recipe.name]
    dataset = Dataset(categories=dict(enumerate(classes, 1)))
    for file in labels:
        dataset.extend(msgspec.json.decode(file.read_bytes(), type=Dataset))
    first_id = SPLITS.index(recipe.split) * IDS_PER_SPLIT + 1
    for id_, frame in enumerate(dataset.frames, first_id):
        frame.id = id_
    for id_, instance in enumerate(dataset.instances, first_id):
        instance.id = id_
    for abandoned in list(root.rglob(".[0-9]*")):  # half-written files of a killed run
        abandoned.unlink(missing_ok=True)
    write_native(dataset, path)
    shutil.rmtree(root / "pending")
