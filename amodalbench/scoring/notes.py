"""A note is a caveat about a score. It is data, and becomes a sentence only when it is printed."""

import re
from collections.abc import Iterable

from msgspec import Struct, structs

# Records store the names of the kinds, so a name is never changed or removed.
# Without one of these first notes, a reader of the number alone would not be misled.
_MINOR_KINDS = {
    "no file": "No predictions file was given for this set.",
    "no intervals": "No intervals: {detail}.",
    "unscored completions": (
        "{count} completion(s) are of crowds, or of unlabelled or unseen objects: not scored."
    ),
    "matched by name": "The file numbers its {detail} in its own way, so they are matched by name.",
    "surplus detections": "{count} detection(s) past the best 100 of an image and class are left out.",
    "empty detections": "{count} detection(s) have an empty mask, and count as false.",
    "absent classes": "{count} detection(s) are of classes with no true object, and change no metric.",
    "foreign class": "{count} detection(s) of {detail}, which the truth lacks, are left out.",
}
KINDS = _MINOR_KINDS | {
    "undefined": "{metric} is undefined: {detail}.",
    "missing completions": "{count} object(s) have no completion and are scored as empty.",
    "empty polygons": (
        "{count} completion(s) are polygons that enclose no pixel. Are they boxes, or scaled to 0-1?"
    ),
    "renumbered objects": (
        "{count} mask(s) fit other objects of their image better than the ones that they name. "
        "Are the objects numbered in another order?"
    ),
    "second mask": (
        "{count} record(s) have another mask in `{detail}`; it is `segmentation` that is scored as amodal."
    ),
    "unlabelled frames": "{count} frame(s) hold an unlabelled object and are left out.",
    "odd fractions": "{count} true object(s) with a visible fraction outside 0 to 1 are ignored.",
    "no visible mask": "{count} detection(s) lack `visible_segmentation`; it counts as empty.",
    "bare images": "{count} of the {detail} images with objects have no detection; those count as missed.",
    "empty objects": "{count} true object(s) have an empty mask, and count as missed.",
    "shifted classes": (
        "Most detections that fit an object have another class id, such as {detail}. "
        "The ids look shifted, or numbered in another order."
    ),
    "training images left out": (
        "{count} training image(s) were left out, as copies of test images or from a video with one."
    ),
    "seen test images": "The given weights were trained on {count} of the test images.",
    "text": "{detail}",  # a finished sentence, such as a reader's remark; it fits anything, so it comes last
}


class Note(Struct, frozen=True, omit_defaults=True):
    """`str(note)` gives its sentence."""

    kind: str  # a key of KINDS
    count: int = 0
    detail: str = ""
    metric: str = ""  # the one metric that it concerns; empty if it concerns all
    up_to: int = 0  # the highest count, where `merge` joined notes whose counts differ

    def __str__(self) -> str:
        count = f"{self.count:,} to {self.up_to:,}" if self.up_to else f"{self.count:,}"
        return KINDS[self.kind].format(count=count, detail=self.detail, metric=self.metric)

    @property
    def changes_reading(self) -> bool:
        """Tell whether a table must show the note beside the number."""
        return self.kind not in _MINOR_KINDS


def count_note(kind: str, count: int, detail: str = "") -> list[Note]:
    """Return one note, or none if the count is zero."""
    return [Note(kind, int(count), detail)] if count else []


def merge(notes: Iterable[Note]) -> list[Note]:
    """Join the notes that differ only in count, as those of several seeds do, into one with a range."""
    counts: dict[Note, list[int]] = {}
    for note in notes:
        subject = structs.replace(note, count=0, up_to=0)
        counts.setdefault(subject, []).extend([note.count, note.up_to or note.count])
    return [
        structs.replace(subject, count=min(its), up_to=max(its) if max(its) > min(its) else 0)
        for subject, its in counts.items()
    ]


def from_sentence(sentence: str) -> Note:
    """Read a note as records of formats 1 and 2 store it."""
    fields = {"count": r"(?P<count>\d[\d,]*)", "metric": r"(?P<metric>\w+)", "detail": "(?P<detail>.+)"}
    for kind, template in KINDS.items():
        pattern = re.escape(template).replace(r"\{", "{").replace(r"\}", "}").format(**fields)
        if match := re.fullmatch(pattern, sentence):
            found = match.groupdict()
            count = int(found.get("count", "0").replace(",", ""))
            return Note(kind, count, found.get("detail", ""), found.get("metric", ""))
    return Note("text", detail=sentence)
