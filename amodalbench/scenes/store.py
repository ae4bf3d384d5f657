"""Fill the cache of generated splits in parallel, scene by scene, so that a killed run resumes."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from tqdm import tqdm

from amodalbench.errors import BadInput
from amodalbench.files import data_dir
from amodalbench.scenes.config import Recipe, identity, read_recipe

# Less than this is done before workers have started.
PIXELS_WORTH_WORKERS = 2_000_000


def annotation_path(name: str, tier: str, split: str) -> Path:
    """Return where the split's annotation file is, or will be. It exists only once the split is whole."""
    folder = f"{tier}-{split}-{identity(name, tier, split)}"
    return data_dir() / "generated" / name / folder / "annotations.json"


def generate(name: str, tier: str, split: str, jobs: int | None = None) -> Path:
    """Return the split's annotation file. If it is absent, `jobs` processes (or one a core) make it."""
    if jobs is not None and jobs < 1:
        raise BadInput(f"The number of jobs must be at least 1, not {jobs}.")
    path = annotation_path(name, tier, split)
    if path.exists():
        return path
    _require_ray_caster(name, path)
    lock = FileLock(path.parent.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process that is generating {name} {split}", file=sys.stderr)
            lock.acquire()
        if not path.exists():
            _fill(read_recipe(name, tier, split), path, jobs)
    except OSError as error:
        raise BadInput(f"Can't generate {name}: {error}. AMODALBENCH_DATA sets the folder.") from None
    finally:
        lock.release()
    return path


def _require_ray_caster(name: str, path: Path) -> None:
    try:
        import_module("embreex.rtcore_scene")
    except ImportError as error:
        raise BadInput(
            f"Can't generate {name}: the ray caster embreex does not load here ({error}). It has no build "
            "for Linux on Arm; elsewhere, `pip install embreex`. Other datasets work without it, and so does "
            f"this one if you generate it on another machine and copy its folder to {path.parent}."
        ) from None


def _fill(recipe: Recipe, path: Path, jobs: int | None) -> None:
    from joblib import Parallel, delayed, parallel_config

    from amodalbench.data.formats.native import write_native
    from amodalbench.scenes.export import SceneLabels, join_scenes, write_scene

    root = path.parent
    pending = root / "pending"
    labels = [pending / f"{index}.json" for index in range(recipe.scenes)]
    missing = [index for index, file in enumerate(labels) if not file.exists()]
    if len(missing) * recipe.frames * recipe.height * recipe.width < PIXELS_WORTH_WORKERS:
        jobs = 1
    # Loky starts fresh interpreters and doesn't import the caller's script, so neither a loaded torch nor
    # a missing main guard matters. The short timeout also ends the workers of a killed parent.
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=5):
        finished = Parallel(jobs or -1, batch_size=1, return_as="generator_unordered")(
            delayed(write_scene)(recipe, index, root, labels[index]) for index in missing
        )
        for _ in tqdm(
            finished,
            f"Generating {recipe.name} {recipe.split}",
            total=recipe.scenes,
            initial=recipe.scenes - len(missing),
            unit="scene",
            delay=1,
            mininterval=0.2 if sys.stderr.isatty() else 10,
        ):
            pass
    scenes = (msgspec.json.decode(file.read_bytes(), type=SceneLabels) for file in labels)
    dataset = join_scenes(recipe, root, scenes)
    for abandoned in list(root.rglob(".[0-9]*")):  # half-written files of a killed run
        abandoned.unlink(missing_ok=True)
    write_native(dataset, path)
    shutil.rmtree(pending)
