"""Refuse labels that would give a wrong number, and describe a split and its problems for `data check`."""

from pathlib import Path
from posixpath import normpath

from amodalbench.data.digests import in_threads
from amodalbench.data.reading import PICTURED
from amodalbench.data.schema import Dataset, Frame
from amodalbench.errors import BadInput

STRAY_SHARE = 0.002  # of a file's objects: COCO and other large sets have a few masks that enclose nothing
SWAPPED_SHARE = 0.1
EXAMPLES = 5


def require_sound(dataset: Dataset, official: bool) -> list[str]:
    """Return notes. An official set's labels are not the user's to mend, so more is let pass there."""
    notes = repeated_files(dataset)
    if count := len(dataset.unusable):
        tolerated = 0.5 if official or dataset.format == "movi" else STRAY_SHARE
        if count > tolerated * dataset.instance_count:
            lines = [f"{dataset.name}: {each}" for each in dataset.unusable[:EXAMPLES]]
            if count > EXAMPLES:
                lines.append(f"and {count - EXAMPLES:,} more")
            raise BadInput("\n".join(lines))
        notes.append(f"{count:,} label(s) can't be used. The first: {dataset.unusable[0]}.")
    # MOVi's files can't be swapped, and KITTI's visible masks are a tracker's guesses.
    return notes if dataset.format in ("movi", "kitti-video") else notes + _swapped(dataset)


def repeated_files(dataset: Dataset) -> list[str]:
    """Return a sentence if a photo is listed under two ids. It would be scored twice, with split labels."""
    first = {normpath(frame.path): frame for frame in reversed(dataset.frames)}
    repeats = [frame for frame in dataset.frames if frame.path and first[normpath(frame.path)] is not frame]
    return [
        f"{len(repeats):,} image(s) repeat the file of another; the first is {frame.path}, "
        f"with the ids {first[normpath(frame.path)].id!r} and {frame.id!r}."
        for frame in repeats[:1]
    ]


def _with_both_masks(dataset: Dataset) -> list[int]:
    return [at for at, it in enumerate(dataset.instances) if it.amodal and it.visible and not it.crowd]


def _swapped(dataset: Dataset) -> list[str]:
    """Refuse visible masks that exceed the amodal ones. Masks that were drawn separately stray a little."""
    hidden, stray, seen = dataset.pixel_counts[:, _with_both_masks(dataset)]
    amodal, visible = hidden + seen, (stray + seen) * (hidden + seen > 0)
    larger = visible > 1.25 * amodal + 10
    if visible.sum() <= 1.01 * amodal.sum() and not larger.any():
        return []
    worst = (visible - amodal).argmax()
    name = dataset.describe(dataset.instances[_with_both_masks(dataset)[worst]])
    example = f"{name} shows {visible[worst]:,} pixels of {amodal[worst]:,}"
    if visible.sum() > 1.01 * amodal.sum() or larger.mean() > SWAPPED_SHARE:
        raise BadInput(
            f"{dataset.name}: visible masks are larger than the amodal ones: {example}. Are the two swapped?"
        )
    return [f"{larger.sum():,} object(s) have a visible mask far larger than the amodal one: {example}."]


def pixel_problems(dataset: Dataset, all_photos: bool = True) -> list[str]:
    """Decode every image and flow file, since an interrupted download leaves good headers."""
    from amodalbench.data.pixels import read_flow, read_rgb  # scoring doesn't wait for the image libraries

    def problem(frame: Frame) -> str | None:
        try:
            read_rgb(dataset, frame)
            if frame.flow is not None:
                read_flow(dataset, frame)
        except BadInput as error:
            return str(error).removeprefix(f"{dataset.name}: ")
        return None

    frames = [frame for frame in dataset.frames if all_photos or (dataset.root / frame.path).is_file()]
    problems = list(filter(None, in_threads(problem, frames, "reading images")))
    rest = len(problems) - EXAMPLES
    return problems[:EXAMPLES] + ([f"{rest:,} more images have such problems"] if rest > 0 else [])


def describe(dataset: Dataset) -> list[tuple[str, str]]:
    """Return the counts, as labelled lines."""
    objects = [each for each in dataset.instances if not each.crowd]
    used = {each.category_id for each in objects}
    lines = [("format", dataset.format), ("images", f"{len(dataset.frames):,}")]
    if videos := dataset.counts["videos"]:
        lines += [
            ("videos", f"{videos:,}, with {len(dataset.tracks):,} tracks"),
            ("with flow", f"{sum(frame.flow is not None for frame in dataset.frames):,} images"),
        ]
    labelled = sum(each.amodal is not None for each in objects)
    crowds = len(dataset.instances) - len(objects)
    masks = "with one mask each" if dataset.modal else f"of which {labelled:,} have an amodal mask"
    return [
        *lines,
        ("objects", f"{len(objects):,}, {masks}; {crowds:,} crowds besides"),
        ("classes", f"{len(dataset.categories):,}, of which {len(used):,} occur"),
    ]


def occlusion(dataset: Dataset) -> list[tuple[str, str]]:
    """Return the statistics of occlusion, as labelled lines."""
    counts = dataset.pixel_counts[:, _with_both_masks(dataset)]
    occluded, beyond, shown = counts[:, counts[0] + counts[2] > 0]
    if not len(shown):
        return [("occlusion", "unknown: no object has both an amodal and a visible mask")]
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
    if dataset.format in PICTURED and root in picture.parent.parents:
        return True
    named = (root / frame.path for frame in dataset.frames if frame.path.endswith(picture.name))
    return any(each.resolve() == picture for each in named)
