"""Describe one split and find its problems, for `data check`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from amodalbench.data.pixels import read_flow, read_rgb
from amodalbench.data.schema import Dataset, Frame
from amodalbench.data.soundness import PICTURED
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.runs import venn

EXAMPLES = 3  # of unreadable files


def count_differences(dataset: Dataset, expected: dict[str, int], expected_by: str) -> list[str]:
    found = dataset.counts
    return [
        f"it has {found[what]:,} {what}, where {count:,} are expected (source: {expected_by})"
        for what, count in expected.items()
        if found[what] != count
    ]


def pixel_problems(dataset: Dataset, photos: int | None = None) -> list[str]:
    """Decode every image and flow file, since an interrupted download leaves good headers.

    `photos` is how many of its images the set comes with, if not all.
    """
    frames = dataset.frames
    if photos is not None:
        present = [frame for frame in frames if (dataset.root / frame.path).is_file()]
        frames = present if len(present) >= photos else frames
    with ThreadPoolExecutor(8) as threads:
        outcomes = threads.map(partial(_pixel_problem, dataset), frames)
        progress = tqdm(outcomes, "reading images", len(frames), leave=False, delay=2, mininterval=1)
        problems = [problem for problem in progress if problem]
    rest = len(problems) - EXAMPLES
    return problems[:EXAMPLES] + ([f"{rest:,} more images have such problems"] if rest > 0 else [])


def _pixel_problem(dataset: Dataset, frame: Frame) -> str | None:
    try:
        read_rgb(dataset, frame)
        if frame.flow is not None:
            read_flow(dataset, frame)
    except BadInput as error:
        return str(error).removeprefix(f"{dataset.name}: ")
    return None


def describe(dataset: Dataset) -> list[tuple[str, str]]:
    """Return the counts, as labelled lines."""
    videos = {frame.video_id for frame in dataset.frames} - {None}
    objects = [each for each in dataset.instances if not each.crowd]
    lines = [("format", dataset.format), ("images", f"{len(dataset.frames):,}")]
    if videos:
        lines += [
            ("videos", f"{len(videos):,}, with {len(dataset.tracks):,} tracks"),
            ("with flow", f"{sum(frame.flow is not None for frame in dataset.frames):,} images"),
        ]
    labelled = sum(each.amodal is not None for each in objects)
    crowds = len(dataset.instances) - len(objects)
    masks = "with one mask each" if dataset.modal else f"of which {labelled:,} have an amodal mask"
    return [
        *lines,
        ("objects", f"{len(objects):,}, {masks}; {crowds:,} crowds besides"),
        (
            "classes",
            f"{len(dataset.categories):,}, of which {len({each.category_id for each in objects}):,} occur",
        ),
    ]


def occlusion(dataset: Dataset) -> list[tuple[str, str]]:
    """Return the statistics of occlusion, as labelled lines."""
    pairs = [
        (each.amodal, each.visible)
        for each in dataset.instances
        if not each.crowd and each.amodal and each.visible and rle.area(each.amodal)
    ]
    if not pairs:
        return [("occlusion", "unknown: no object has both an amodal and a visible mask")]
    _, occluded, beyond, shown = venn(*zip(*pairs, strict=True)).T
    hidden = occluded / (occluded + shown)
    levels = {
        "unoccluded": hidden == 0,
        "under 15% hidden": (hidden > 0) & (hidden < 0.15),
        "15 to 50% hidden": (hidden >= 0.15) & (hidden < 0.5),
        "50% or more hidden": (hidden >= 0.5) & (hidden < 1),
        "fully hidden": hidden == 1,
        "visible beyond amodal": beyond > 0,
    }
    return [
        ("mean share hidden", f"{hidden.mean():.1%}"),
        *((name, f"{chosen.sum():,} ({chosen.mean():.1%})") for name, chosen in levels.items()),
    ]


def is_input(dataset: Dataset, picture: Path) -> bool:
    """Tell whether the picture is one of the set's photos, or lies where the set keeps its masks."""
    picture, root = picture.resolve(), dataset.root.resolve()
    if dataset.format in (*PICTURED, "davis") and root in picture.parent.parents:
        return True
    named = (root / frame.path for frame in dataset.frames if frame.path.endswith(picture.name))
    return any(each.resolve() == picture for each in named)
