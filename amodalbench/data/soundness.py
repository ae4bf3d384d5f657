"""Refuse labels that would give a wrong number, and count what is tolerated."""

from posixpath import normpath

from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks.runs import areas

STRAY_SHARE = 0.002  # of a file's objects: COCO and other large sets have a few masks that enclose nothing
SWAPPED_SHARE = 0.1
EXAMPLES = 5
PICTURED = ("movi", "bop", "osd-amodal")  # formats with a file for each label, which a download can damage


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


def _swapped(dataset: Dataset) -> list[str]:
    """Refuse visible masks that exceed the amodal ones. Masks that were drawn separately stray a little."""
    objects = [each for each in dataset.instances if each.amodal and each.visible and not each.crowd]
    amodal = areas([each.amodal for each in objects if each.amodal])
    visible = areas([each.visible for each in objects if each.visible]) * (amodal > 0)
    larger = visible > 1.25 * amodal + 10
    if visible.sum() <= 1.01 * amodal.sum() and not larger.any():
        return []
    worst = (visible - amodal).argmax()
    example = f"{dataset.describe(objects[worst])} shows {visible[worst]:,} pixels of {amodal[worst]:,}"
    if visible.sum() > 1.01 * amodal.sum() or larger.mean() > SWAPPED_SHARE:
        raise BadInput(
            f"{dataset.name}: visible masks are larger than the amodal ones: {example}. Are the two swapped?"
        )
    return [f"{larger.sum():,} object(s) have a visible mask far larger than the amodal one: {example}."]
