"""What the readers of mask folders share."""

from pathlib import Path

from amodalbench.data.folders import by_number
from amodalbench.data.loose import is_image
from amodalbench.data.mask_images import read_masks
from amodalbench.data.pixels import image_size
from amodalbench.errors import BadInput
from amodalbench.masks.encodings import empty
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
    (objects,) = read_masks([path])
    if len(objects) > 1:
        raise BadInput(f"{path} should show one object on black, and it has {len(objects)} values besides")
    mask = next(iter(objects.values()), None) or empty(*image_size(path))
    if size and mask["size"] != size:
        raise BadInput(f"{path} is {mask['size'][1]}x{mask['size'][0]}, but its image is {size[1]}x{size[0]}")
    return mask
