"""The state of an unfinished training: tensors and plain values only."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from amodalbench.errors import RunFailed
from amodalbench.files import write_atomic

FILE_NAME = "checkpoint.pt"
FORMAT_VERSION = 2


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory, because torch's own writer reports a full disk as an iostream error.
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
    write_atomic(path, buffer.getvalue())


def peek_checkpoint(path: Path) -> dict[str, Any] | None:
    """Load a checkpoint, or return None for any other file, such as someone else's weights."""
    if path.suffix != Path(FILE_NAME).suffix or not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # spares loading all of someone else's tensors
            index = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl"))
        return load_checkpoint(path) if b"format_version" in index else None
    except (RunFailed, zipfile.BadZipFile):
        return None


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    advice = "Delete it to restart this training; finished runs are not affected."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise RunFailed(f"{path} is truncated, damaged or holds more than tensors. {advice}") from error
    if not isinstance(state, dict) or state.get("format_version") not in (1, FORMAT_VERSION):
        raise RunFailed(f"{path} was not written by this release or an earlier one. {advice}")
    return {"curve": [], "unlogged": {}, "about": None, **state}  # version 1 had none of these
