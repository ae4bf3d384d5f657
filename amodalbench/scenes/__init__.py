"""Generate ray-cast datasets with exact labels on first use. The ray caster loads only then."""

import sys
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from amodalbench.errors import BadInput
from amodalbench.files import data_dir
from amodalbench.scenes.config import DESCRIPTIONS, NAMES, SPLITS, identity, read_recipe

__all__ = ["DESCRIPTIONS", "NAMES", "SPLITS", "annotation_path", "generate", "identity"]


def annotation_path(name: str, tier: str, split: str) -> Path:
    """Return where the split's annotation file is, or will be. It exists only once the split is whole."""
    folder = f"{tier}-{split}-{identity(name, tier, split)}"
    return data_dir() / "generated" / name / folder / "annotations.json"


def generate(name: str, tier: str, split: str, jobs: int | None = None) -> Path:
    """Return the split's annotation file. If it is absent, `jobs` processes (or one a core) make it."""
    if jobs is not None and jobs < 1:
        raise BadInput(f"The number of jobs must be at least 1, not {jobs}.")
    if (path := annotation_path(name, tier, split)).exists():
        return path
    try:
        import_module("embreex.rtcore_scene")
    except ImportError as error:
        raise BadInput(
            f"Can't generate {name}: the ray caster embreex does not load here ({error}). It has no build "
            "for Linux on Arm; elsewhere, `pip install embreex`. Other datasets work without it, and so does "
            f"this one if you generate it on another machine and copy its folder to {path.parent}."
        ) from None
    from amodalbench.scenes.export import write_split

    lock = FileLock(path.parent.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process that is generating {name} {split}", file=sys.stderr)
            held = lock.acquire()
        with held:
            if not path.exists():
                write_split(read_recipe(name, tier, split), path, jobs)
    except OSError as error:
        raise BadInput(f"Can't generate {name}: {error}. AMODALBENCH_DATA sets the folder.") from None
    return path
