"""Generate ray-cast datasets with exact labels on first use. The ray caster loads only then."""

from importlib import import_module
from pathlib import Path

from amodalbench.errors import BadInput
from amodalbench.files import data_dir, locking
from amodalbench.scenes.config import DESCRIPTIONS, NAMES, SPLITS, identity, read_recipe

__all__ = ["DESCRIPTIONS", "NAMES", "SPLITS", "annotation_path", "generate", "identity"]


def annotation_path(name: str, tier: str, split: str) -> Path:
    """Return where the split's annotation file is, or will be. It exists only once the split is whole."""
    folder = f"{tier}-{split}-{identity(name, tier, split)}"
    return data_dir() / "generated" / name / folder / "annotations.json"


def generate(name: str, tier: str, split: str, jobs: int | None = None) -> Path:
    """Return the split's annotation file. If it is absent, `jobs` processes (or one a core) make it."""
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

    try:
        with locking(path.parent.with_suffix(".lock"), f"generate {name}:{split}"):
            if not path.exists():
                write_split(read_recipe(name, tier, split), path, jobs)
    except OSError as error:
        raise BadInput(f"Can't generate {name}: {error}. AMODALBENCH_DATA sets the folder.") from None
    return path
