"""Caveats about a score. A note is data, and becomes a sentence only when it is printed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, structs


class _Kind(NamedTuple):
    sentence: str
    changes_reading: bool = True  # False if a reader of the number alone would not be misled


# Records store these names, so a name is never changed or removed.
KINDS = {
    "text": _Kind("{detail}"),  # a finished sentence, such as a reader's remark on the ground truth
    "undefined": _Kind("{metric} is undefined: {detail}."),
    "no intervals": _Kind("No intervals: {detail}.", False),
    "missing completions": _Kind("{count} object(s) have no completion and are scored as empty."),
    "unscored completions": _Kind(
        "{count} completion(s) are of crowds, or of unlabelled or unseen objects: not scored.", False
    ),
    "empty polygons": _Kind(
        "{count} completion(s) are polygons that enclose no pixel. Are they boxes, or scaled to 0-1?"
    ),
    "renumbered objects": _Kind(
        "{count} mask(s) fit other objects of their image better than the ones that they name. "
        "Are the objects numbered in another order?"
    ),
    "matched by name": _Kind(
        "The file numbers its {detail} in its own way, so they are matched by name.", False
    ),
    "second mask": _Kind(
        "{count} record(s) have another mask in `{detail}`; it is `segmentation` that is scored as amodal."
    ),
    "unlabelled frames": _Kind("{count} frame(s) hold an unlabelled object and are left out."),
    "surplus detections": _Kind(
        "{count} detection(s) past the best 100 of an image and class are left out.", False
    ),
    "odd fractions": _Kind("{count} true object(s) with a visible fraction outside 0 to 1 are ignored."),
    "no visible mask": _Kind("{count} detection(s) lack `visible_segmentation`; it counts as empty."),
    "bare images": _Kind(
        "{count} of the {detail} images with objects have no detection; those count as missed."
    ),
    "empty detections": _Kind("{count} detection(s) have an empty mask, and count as false.", False),
    "empty objects": _Kind("{count} true object(s) have an empty mask, and count as missed."),
    "absent classes": _Kind(
        "{count} detection(s) are of classes with no true object, and change no metric.", False
    ),
    "foreign class": _Kind("{count} detection(s) of {detail}, which the truth lacks, are left out.", False),
    "shifted classes": _Kind(
        "Most detections that fit an object have another class id, such as {detail}. "
        "The ids look shifted, or numbered in another order."
    ),
    "training images left out": _Kind(
        "{count} training image(s) were left out, as copies of test images or from a video with one."
    ),
    "seen test images": _Kind("The given weights were trained on {count} of the test images."),
}


class Note(Struct, frozen=True, omit_defaults=True):
    """One caveat. `str(note)` is its sentence."""

    kind: str  # a key of KINDS
    count: int = 0
    detail: str = ""
    metric: str = ""  # the one metric that it concerns; empty if it concerns all
    up_to: int = 0  # the highest count, where `merge` joined notes whose counts differ

    def __str__(self) -> str:
        count = f"{self.count:,} to {self.up_to:,}" if self.up_to else f"{self.count:,}"
        return KINDS[self.kind].sentence.format(count=count, detail=self.detail, metric=self.metric)

    @property
    def changes_reading(self) -> bool:
        """Whether a table must show the note beside the number."""
        return KINDS[self.kind].changes_reading

    @property
    def subject(self) -> "Note":
        """The note without its count. Notes that say the same thing have equal subjects."""
        return structs.replace(self, count=0, up_to=0)


def count_note(kind: str, count: int, detail: str = "") -> list[Note]:
    """Return one note, or none if the count is zero."""
    return [Note(kind, int(count), detail)] if count else []


def merge(notes: Iterable[Note]) -> list[Note]:
    """Join the notes that have one subject, as those of several seeds do, into one with a range of counts."""
    counts: dict[Note, list[int]] = {}
    for note in notes:
        counts.setdefault(note.subject, []).extend([note.count, note.up_to or note.count])
    return [
        structs.replace(subject, count=min(its), up_to=max(its) if max(its) > min(its) else 0)
        for subject, its in counts.items()
    ]


def from_sentence(sentence: str) -> Note:
    """Read a note as records of formats 1 and 2 store it."""
    fields = {"count": r"(?P<count>\d[\d,]*)", "metric": r"(?P<metric>\w+)", "detail": "(?P<detail>.+)"}
    for name, kind in KINDS.items():
        pattern = re.escape(kind.sentence).replace(r"\{", "{").replace(r"\}", "}").format(**fields)
        if name != "text" and (match := re.fullmatch(pattern, sentence)):
            found = match.groupdict()
            count = int(found.get("count", "0").replace(",", ""))
            return Note(name, count, found.get("detail", ""), found.get("metric", ""))
    return Note("text", detail=sentence)
