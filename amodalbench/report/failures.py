"""Write the page of `evaluate --report` and `compare --report`: the tables, and the failures as pictures."""

import cv2
import numpy as np

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.report import evaluation as words
from amodalbench.report.drawing import Shape, overlay
from amodalbench.report.gallery import window_about
from amodalbench.report.html import render
from amodalbench.scoring import TASKS, Comparison, Evaluation, Scores
from amodalbench.scoring.diagnosis import RIM, visible_masks, wrong_pixels

SHOWN, TILE = 12, 256  # objects, and the longer side of a picture
# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "missed_visible": (86, 180, 233),
    "missed_hidden": (0, 94, 200),
    "extra_rim": (240, 228, 66),
    "extra_on_neighbours": (213, 94, 0),
    "extra_on_background": (204, 121, 167),
}


def evaluation_page(evaluation: Evaluation, scores: Scores) -> bytes:
    table, main = evaluation.objects, TASKS[evaluation.task].main_metric
    worst = [at for at in np.lexsort((-table["size"], table["iou_full"])) if table["iou_full"][at] < 100]
    verdict = ""
    if scores.diagnosis:
        lost = {words.WORDS[kind].strip("()"): it[main] or 0 for kind, it in scores.diagnosis.costs.items()}
        if lost[kind := max(lost, key=lost.__getitem__)] > 0:
            verdict = f"The largest loss, {lost[kind]:.1f} points of {main}, is to {kind}."
    rule = "These have the lowest IoU. Among equals, the larger comes first."
    gallery = "Worst objects", rule, [_failure({"": evaluation}, at) for at in worst[:SHOWN]]
    title, tables = f"{evaluation.name} on {evaluation.truth.name}", words.score_tables(scores)
    return _page(title, words.counted(scores), scores.notes, verdict, tables=tables, galleries=[gallery])


def comparison_page(first: Evaluation, second: Evaluation, result: Comparison) -> bytes:
    gain = first.objects["iou_full"] - second.objects["iou_full"]
    sides, galleries = {"First: ": first, "Second: ": second}, []
    for name, lead in (("first", gain), ("second", -gain)):
        rows = [at for at in np.argsort(-lead, kind="stable")[: SHOWN // 2] if lead[at] > 0]
        rule = f"The {name} has the higher IoU on {(lead > 0).sum():,} of {len(lead):,} objects."
        galleries.append((f"Where the {name} leads most", rule, [_failure(sides, at) for at in rows]))
    title, lines = f"Two predictions on {first.truth.name}", words.compared(result, first.name, second.name)
    return _page(title, lines, result.notes, tables=words.comparison_tables(result), galleries=galleries)


def _page(title: str, lines: list[str], notes: list[str], verdict: str = "", **parts: object) -> bytes:
    parts["legend"] = {words.WORDS[kind]: colour for kind, colour in COLOURS.items()}
    page = render("failures.html.jinja", title=title, lines=lines, notes=notes, verdict=verdict, **parts)
    return page.encode(errors="backslashreplace")


def _failure(sides: dict[str, Evaluation], at: int) -> tuple[str, str, list[tuple[Rgb, str]]]:
    """Return a row's title, address and captioned pictures: its true mask, and then each side's errors."""
    first = next(iter(sides.values()))
    truth, instance, table = first.truth, first.objects["instance"][at], first.objects
    frame, masks = truth.frames[instance.frame], [side.objects["mask"][at] for side in sides.values()]
    x0, y0, x1, y1 = window_about(rle.box(rle.union([instance.amodal, *masks])), frame.height, frame.width)
    window = np.s_[y0:y1, x0:x1]
    shown = rle.union(visible_masks(truth.by_frame[instance.frame]) or [instance.amodal])
    true_masks = instance.amodal, instance.visible or instance.amodal, shown
    amodal, visible, objects = (rle.decode(mask)[window].copy() for mask in true_masks)
    near = cv2.dilate(amodal.view(np.uint8), np.ones((2 * RIM + 1, 2 * RIM + 1), np.uint8)) > 0
    try:
        photo = np.ascontiguousarray(read_rgb(truth, frame)[window])
    except BadInput:  # scoring needs no photos, so the visible masks stand in for one
        photo = np.dstack([np.where(objects, 120, 50).astype(np.uint8)] * 3)
    drawn = overlay(photo, [Shape(amodal, visible, (0, 230, 160))], TILE)
    tiles = [(drawn, "Truth, striped where hidden")]
    for (label, side), mask in zip(sides.items(), masks, strict=True):
        predicted, iou = rle.decode(mask)[window], side.objects["iou_full"][at]
        wrong = wrong_pixels(predicted, amodal, visible, objects, near)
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
        tile = cv2.resize(canvas, drawn.shape[1::-1], interpolation=sharp)
        tiles.append((tile, f"{label}IoU {iou:.0f}: {cause}"))
    hidden = "" if instance.visible is None else f", {table['hidden_share'][at]:.0%} hidden"
    return f"{table['class'][at]}{hidden}", f"{frame.path} ({truth.describe(instance)})", tiles
