"""What the readers of mask folders share."""

from pathlib import Path

from amodalbench.data.folders import by_number
from amodalbench.data.loose import is_image
from amodalbench.data.mask_images import inverted, looks_inverted, read_mask
from amodalbench.errors import BadInput
from amodalbench.masks.rle import Rle


def images_in(folder: Path) -> dict[str, Path]:
    """By stem, in the order of their numbers; none if there is no such folder."""
    files: dict[str, Path] = {}
    for file in sorted(folder.iterdir(), key=lambda file: by_number(file.name)) if folder.is_dir() else ():
        if is_image(file) and files.setdefault(file.stem, file) != file:
            raise BadInput(f"{file} and {files[file.stem].name} differ only in suffix; keep one here")
    return files


def one_mask(path: Path, size: list[int] | None = None) -> Rle:
    """A picture of one object, or of none. `size` is the height and width that it must have."""
    if looks_inverted(mask := read_mask(path)):
        raise inverted(path)
    if size and mask["size"] != size:
        raise BadInput(f"{path} is {mask['size'][1]}x{mask['size'][0]}, but its image is {size[1]}x{size[0]}")
    return mask
