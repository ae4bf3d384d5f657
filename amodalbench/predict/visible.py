"""The objects that `predict` completes: those in the user's mask files, or those that SAM finds."""

from pathlib import Path

from amodalbench.data.loose import add_masks
from amodalbench.data.schema import Dataset
from amodalbench.engine.processes import say
from amodalbench.predict.applying import UNKNOWN, Predictor
from amodalbench.predict.segmenting import Prompts, Segmenter


def add_visible(dataset: Dataset, predictor: Predictor, given: Path | Prompts, category: str | None) -> None:
    adapter, category_id = predictor.adapter, predictor.category_id(category)
    if category_id == UNKNOWN and adapter.uses_classes:
        say(f"{adapter.name} does best with a --category: {', '.join(predictor.classes.values())}.")
    if isinstance(given, Path):
        if absent := add_masks(dataset, given, category_id):
            say(f"{len(absent)} image(s) have no mask file and so no objects, first {absent[0].path}.")
        return
    Segmenter(predictor.device).annotate(
        dataset, given, category_id, "neighbours" in adapter.inputs, "segment with SAM 2.1"
    )
    found = {each.track_id or each.region for each in dataset.instances}
    if lost := [str(number) for number in range(1, len(given) + 1) if number not in found]:
        say(f"SAM found nothing of its own at prompt {', '.join(lost)}, counting boxes first.")
    elif not found:
        say("SAM found no object; mark one with --box or --point.")
