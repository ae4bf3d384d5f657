"""Write the page of `evaluate --report` and `compare --report`: the tables, and the failures as pictures."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask
from amodalbench.report import evaluation as words
from amodalbench.report.drawing import Shape, overlay
from amodalbench.report.gallery import window_about
from amodalbench.report.html import render
from amodalbench.scoring import Comparison, Evaluation, Scores
from amodalbench.scoring.error_kinds import RIM

SHOWN, TILE = 12, 256  # objects, and the longer side of a picture
# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "missed_visible": (86, 180, 233),
    "missed_hidden": (0, 94, 200),
    "extra_rim": (240, 228, 66),
    "extra_on_neighbours": (213, 94, 0),
    "extra_on_background": (204, 121, 167),
}


class Failure(NamedTuple):
    title: str
    address: str
    tiles: list[tuple[Rgb, str]]  # each with its caption


def evaluation_page(evaluation: Evaluation, scores: Scores) -> str:
    table = evaluation.objects
    worst = [at for at in np.lexsort((-table["size"], table["iou_full"])) if table["iou_full"][at] < 100]
    verdict = ""
    if scores.diagnosis:
        main = evaluation.task.main_metric
        lost = {kind: costs[main] or 0 for kind, costs in scores.diagnosis.costs.items()}
        if lost[kind := max(lost, key=lost.__getitem__)] > 0:
            verdict = (
                f"The largest loss, {lost[kind]:.1f} points of {main}, is to {words.WORDS[kind].strip('()')}."
            )
    rule = "These have the lowest IoU. Among equals, the larger comes first."
    return _page(
        title=f"{evaluation.name} on {evaluation.truth.name}",
        lines=[words.heading(scores), *words.counted(scores)],
        verdict=verdict,
        tables=words.score_tables(scores),
        notes=scores.notes,
        galleries=[("Worst objects", rule, [_failure({"": evaluation}, at) for at in worst[:SHOWN]])],
    )


def comparison_page(first: Evaluation, second: Evaluation, result: Comparison) -> str:
    gain, sides = (
        first.objects["iou_full"] - second.objects["iou_full"],
        {"First: ": first, "Second: ": second},
    )
    galleries = []
    for name, lead in (("first", gain), ("second", -gain)):
        rows = [at for at in np.argsort(-lead, kind="stable")[: SHOWN // 2] if lead[at] > 0]
        rule = f"The {name} has the higher IoU on {(lead > 0).sum():,} of {len(lead):,} objects."
        galleries.append((f"Where the {name} leads most", rule, [_failure(sides, at) for at in rows]))
    return _page(
        title=f"Two predictions on {first.truth.name}",
        lines=[
            words.heading(result),
            f"first: {first.name}",
            f"second: {second.name}",
            *words.not_scored(result.unscored),
        ],
        verdict="",
        tables=words.comparison_tables(result),
        notes=result.notes,
        galleries=galleries,
    )


def _page(**values: Any) -> str:
    legend = {words.WORDS[kind]: colour for kind, colour in COLOURS.items()}
    return render("failures.html.jinja", legend=legend, **values)


def _failure(sides: dict[str, Evaluation], at: int) -> Failure:
    """Picture one row of `objects`: its true mask, and then each side's errors."""
    first = next(iter(sides.values()))
    truth, instance, table = first.truth, first.objects["instance"][at], first.objects
    frame, masks = truth.frames[instance.frame], [side.objects["mask"][at] for side in sides.values()]
    x0, y0, x1, y1 = window_about(rle.box(rle.union([instance.amodal, *masks])), frame.height, frame.width)
    window = np.s_[y0:y1, x0:x1]
    shown = [
        mask
        for each in truth.by_frame[instance.frame]
        for mask in (each.visible, each.others_visible)
        if mask
    ]
    amodal, visible, objects = (
        rle.decode(mask)[window]
        for mask in (
            instance.amodal,
            instance.visible or instance.amodal,
            rle.union(shown or [instance.amodal]),
        )
    )
    try:
        photo = np.ascontiguousarray(read_rgb(truth, frame)[window])
    except BadInput:  # scoring needs no photos, so the visible masks stand in for one
        photo = np.dstack([np.where(objects, 120, 50).astype(np.uint8)] * 3)
    tiles = [
        (
            overlay(photo, [Shape(amodal.copy(), visible.copy(), (0, 230, 160))], TILE),
            "Truth, striped where hidden",
        )
    ]
    for (label, side), mask in zip(sides.items(), masks, strict=True):
        predicted, iou = rle.decode(mask)[window], side.objects["iou_full"][at]
        wrong = wrong_pixels(predicted, amodal, visible, objects)
        canvas = np.repeat(0.35 * photo.mean(axis=2, keepdims=True), 3, axis=2).astype(np.uint8)
        canvas[predicted & amodal] = 225
        for kind, pixels in wrong.items():
            canvas[pixels] = COLOURS[kind]
        cause = f"mainly {words.WORDS[max(wrong, key=lambda kind: wrong[kind].sum())]}"
        if iou == 100:
            cause = "exact"
        elif not predicted.any():
            cause = "no detection of its class finds it" if "score" in table else "nothing was predicted"
        sharp = cv2.INTER_NEAREST if max(canvas.shape) < TILE else cv2.INTER_AREA
        tiles.append(
            (
                cv2.resize(canvas, tiles[0][0].shape[1::-1], interpolation=sharp),
                f"{label}IoU {iou:.0f}: {cause}",
            )
        )
    hidden = "" if instance.visible is None else f", {table['hidden_share'][at]:.0%} hidden"
    return Failure(f"{table['class'][at]}{hidden}", f"{frame.path} ({truth.describe(instance)})", tiles)


def wrong_pixels(predicted: Mask, amodal: Mask, visible: Mask, objects: Mask) -> dict[str, Mask]:
    """Find the pixels of each kind, which the evaluator only counts. `objects` is all visible masks."""
    near = cv2.dilate(amodal.astype(np.uint8), np.ones((2 * RIM + 1, 2 * RIM + 1), np.uint8)) > 0
    missed, extra, neighbours = amodal & ~predicted, predicted & ~amodal, objects & ~visible
    kinds = (
        missed & visible,
        missed & ~visible,
        extra & near,
        extra & ~near & neighbours,
        extra & ~near & ~neighbours,
    )
    return dict(zip(COLOURS, kinds, strict=True))
