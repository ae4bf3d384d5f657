"""What a training's folder says of where it came from, and what follows when the method's code is edited."""

import shutil
from pathlib import Path

import msgspec

from amodalbench.engine.checkpoint import load_checkpoint
from amodalbench.errors import BadInput
from amodalbench.files import atomic, work_dir, write_atomic
from amodalbench.runs.steps import Training
from amodalbench.runs.weights import read_header
from amodalbench.store.request import Request

LONG_SECONDS = 15 * 60  # above any `mini` training


class Origin(msgspec.Struct):
    format_version: int = 1
    lineage: str = ""
    needs: list[str] = []  # the keys of the steps before it
    kept: bool = False  # trained by other code, and kept at the user's word


def write_origin(step: Training, kept: bool = False) -> None:
    kept = kept or read_origin(step.path.parent).kept
    origin = Origin(lineage=step.lineage, needs=[each.key for each in step.data.steps()], kept=kept)
    write_atomic(step.path.with_name("origin.json"), msgspec.json.encode(origin))


def read_origin(folder: Path) -> Origin:
    path = folder / "origin.json"
    return msgspec.json.decode(path.read_bytes(), type=Origin) if path.exists() else Origin()


def reuse_weights_after_edit(step: Training, request: Request, keep_weights: bool) -> None:
    """Before a training that only an edit to the code has made necessary: keep the old one, or ask."""
    folders = work_dir().glob(f"training/{step.adapter.name}-{'?' * 16}")
    earlier = [it for it in folders if it != step.path.parent and read_origin(it).lineage == step.lineage]
    seconds = {folder: _seconds(folder) for folder in earlier}
    if not any(seconds.values()):
        return
    # The latest, but a finished one before any that was interrupted.
    best = max(
        earlier, key=lambda it: ((it / step.path.name).exists(), bool(seconds[it]), it.stat().st_mtime)
    )
    if keep_weights:
        # An interrupted training that was kept goes on here, and a second copy would set it back.
        went_on = read_origin(step.path.parent).kept and _seconds(step.path.parent) >= seconds[best]
        if (best / step.path.name).exists() or not went_on:
            write_origin(step, kept=True)
            copy_training(best, step.path)
    elif (longest := max(seconds.values())) > LONG_SECONDS and not _seconds(step.path.parent):
        raise BadInput(
            f"code was edited since the step `{step}`, which took {longest / 3600:.1f} hours. Choose one:\n"
            f"  train again with the new code:   {request.command('--fresh')}\n"
            f"  keep the weights and only predict: {request.command('--keep-weights')}"
        )


def copy_training(folder: Path, weights: Path) -> None:
    """Give `weights` the files of another training's folder, which stays as it is."""
    files = [each for each in folder.rglob("[!.]*") if each.is_file() and each.name != "origin.json"]
    for file in sorted(files, key=lambda each: each.name == weights.name):  # the weights say that it is done
        with atomic(weights.parent / file.relative_to(folder)) as partial:
            shutil.copyfile(file, partial)


def _seconds(folder: Path) -> float:
    if (weights := folder / "weights.safetensors").exists():
        return header.stats.seconds if (header := read_header(weights)) else 0
    saved = load_checkpoint(folder / "unfinished" / "checkpoint.pt")
    return saved["stats"].get("seconds", 0) if saved else 0
