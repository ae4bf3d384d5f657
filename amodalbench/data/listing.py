"""Find the images in a folder. Nothing here opens one, so nothing waits for the image libraries."""

import re
from functools import cache
from pathlib import Path, PurePosixPath

from amodalbench.errors import BadInput

SUFFIXES = tuple(".avif .bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())  # noqa: SIM905
_UNREADABLE = (".heic", ".heif")  # listed so that they are refused by name, and not passed over


def by_number(name: str | Path) -> list[int | str]:
    """Return a sorting key that puts 2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(name)))]


def is_image(file: PurePosixPath | Path) -> bool:
    return file.suffix.lower() in SUFFIXES + _UNREADABLE and not file.name.startswith(".")


def entries(folder: Path) -> list[Path]:
    """List all but the hidden files and folders, in the order of their numbers. A missing folder has none."""
    return sorted(folder.glob("[!.]*"), key=lambda entry: by_number(entry.name))


def images_in(folder: Path) -> dict[str, Path]:
    """List the images by stem, in the order of their numbers."""
    files: dict[str, Path] = {}
    for file in filter(is_image, entries(folder)):
        if files.setdefault(file.stem, file) != file:
            raise BadInput(f"{file} and {files[file.stem].name} differ only in suffix; keep one here")
    return files


class ImageFinder:
    """Finds the images that a labelling tool names, perhaps in another letter case or without a suffix."""

    def __init__(self, root: Path) -> None:
        self.root, self._names = root, cache(self._list)

    def find(self, *paths: str) -> str | None:
        """Return the first of these paths that leads to an image. All start from the root."""
        for path in map(PurePosixPath, paths):
            if (self.root / path).is_file():
                return str(path)
            if name := self._names(path.parent).get(path.name.casefold()):
                return str(path.parent / name)
        return None

    def _list(self, folder: PurePosixPath) -> dict[str, str]:
        files = filter(is_image, entries(self.root / folder))
        return {name.casefold(): file.name for file in files for name in (file.stem, file.name)}
