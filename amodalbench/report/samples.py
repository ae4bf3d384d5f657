"""Draw a sheet of a dataset's pictures with their annotations."""

import numpy as np

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.report import drawing

PAGE_WIDTH = 1600
_ROW = 4  # frames of a video, or two stills, each beside its plain picture


def draw_samples(dataset: Dataset, count: int, seed: int, only: str | None = None) -> Rgb:
    """Draw `count` random stills or videos, or `only` the image or video of that id."""
    groups: dict[str, list[int]] = {}
    for position, frame in enumerate(dataset.frames):
        groups.setdefault(str(frame.id if frame.video_id is None else frame.video_id), []).append(position)
    if not groups:
        raise BadInput(f"{dataset.name} has no images")
    if only is not None and only not in groups:
        raise BadInput(f"{dataset.name} has no image or video {only!r}; its first is {next(iter(groups))!r}")
    names = list(groups)
    chosen = (
        [only] if only else [names[i] for i in np.random.default_rng(seed).permutation(len(names))[:count]]
    )
    first = dataset.frames[groups[chosen[0]][0]]
    lone_still = len(chosen) == 1 and first.video_id is None
    columns = 2 if lone_still or first.width > 1.9 * first.height else _ROW
    side = PAGE_WIDTH // columns
    tiles, captions = [], []
    for name in chosen:
        positions = sorted(groups[name], key=lambda position: dataset.frames[position].index)
        for position in _spread(dataset, positions):
            frame = dataset.frames[position]
            rgb = read_rgb(dataset, frame)
            if frame.video_id is None:
                tiles.append(drawing.overlay(rgb, [], side))
                captions.append(frame.path)
            tiles.append(drawing.overlay(rgb, _shapes(dataset, position), side))
            captions.append(
                f"image {name}" if frame.video_id is None else f"video {name}, frame {frame.index}"
            )
    return drawing.sheet(tiles, captions, columns)


def _spread(dataset: Dataset, positions: list[int]) -> list[int]:
    """Choose a row's worth of evenly spaced frames. Where labels are sparse, they are labelled ones."""
    labelled = [position for position in positions if any(each.amodal for each in dataset.by_frame[position])]
    pool = labelled if len(labelled) >= _ROW else positions
    return [pool[round(at)] for at in np.linspace(0, len(pool) - 1, min(_ROW, len(pool)))]


def _shapes(dataset: Dataset, position: int) -> list[drawing.Shape]:
    shapes = []
    for number, each in enumerate(dataset.by_frame[position]):
        amodal, visible = (rle.decode(mask) if mask else None for mask in (each.amodal, each.visible))
        label = dataset.categories[each.category_id] if len(dataset.categories) > 1 else ""
        # A track keeps its colour from frame to frame.
        colour = drawing.colour(each.track_id if isinstance(each.track_id, int) else number)
        shapes.append(drawing.Shape(amodal, visible, colour, f"{label} (crowd)" if each.crowd else label))
    return shapes
