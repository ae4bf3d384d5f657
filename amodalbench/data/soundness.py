"""Labels that would give a wrong number are refused. What is tolerated is counted."""

from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks.runs import areas

STRAY_SHARE = 0.002  # of a file's objects: COCO and other large sets have a few masks that enclose nothing
SWAPPED_SHARE = 0.1
EXAMPLES = 5
PICTURED = ("movi", "bop", "osd-amodal")  # formats with a file for each label, which a download can damage


def require_sound(dataset: Dataset, official: bool) -> list[str]:
    """Returns notes. An official set's labels are not the user's to mend, so more is let pass there."""
    notes = []
    if count := len(dataset.unusable):
        tolerated = 0.5 if official or dataset.format == "movi" else STRAY_SHARE
        if count > tolerated * dataset.instance_count:
            lines = [f"{dataset.name}: {each}" for each in dataset.unusable[:EXAMPLES]]
            raise BadInput("\n".join(lines + [f"and {count - EXAMPLES:,} more"] * (count > EXAMPLES)))
        notes.append(f"{count:,} label(s) can't be used. The first: {dataset.unusable[0]}.")
    # MOVi's files can't be swapped, and KITTI's visible masks are a tracker's guesses.
    return notes if dataset.format in ("movi", "kitti-video") else notes + _swapped(dataset)


def _swapped(dataset: Dataset) -> list[str]:
    """Masks drawn separately stray a little from each other, but far less than they are hidden."""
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
