"""What the readers of mask folders share."""

from pathlib import Path

from amodalbench.data.folders import by_number
from amodalbench.data.loose import is_image
from amodalbench.errors import BadInput


def images_in(folder: Path) -> dict[str, Path]:
    """By stem, in the order of their numbers; none if there is no such folder."""
    files: dict[str, Path] = {}
    for file in sorted(folder.iterdir(), key=lambda file: by_number(file.name)) if folder.is_dir() else ():
        if is_image(file) and files.setdefault(file.stem, file) != file:
            raise BadInput(f"{file} and {files[file.stem].name} differ only in suffix; keep one here")
    return files
