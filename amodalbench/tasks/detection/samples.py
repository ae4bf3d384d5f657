"""Turn a dataset's frames into a detector's images and mask targets, and its masks back into results.

G is the objects of an image. The *input frame* is the image after resizing and flipping. Boxes are x0, y0,
x1, y1, with pixel edges at integers. A polygon is an array (P, 2) of x and y.
"""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image
from skimage.measure import find_contours
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

from amodalbench.data.occluders import Boxes, occluder_mask, occluder_masks
from amodalbench.data.packed import Packed, lines
from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle, to_rle
from amodalbench.tasks.adapter import source_masks
from amodalbench.tasks.detection.detector import Detector

RESULT_FIELDS = {"amodal": "segmentation", "visible": "visible_segmentation"}
Polygons = list[NDArray[Any]]

# An occluder's contour of more than so many points keeps only every n-th.
_THINNING = {500: 10, 200: 5, 100: 3, 50: 2, 0: 1}


class TrainingImage(NamedTuple):
    pixels: Tensor  # uint8 RGB (H, W, 3), the input frame
    boxes: Tensor  # float (G, 4): x0, y0, x1, y1 in the input frame
    labels: Tensor  # long (G,)
    # For each object, its masks as bool (T, h, w), in the order of `mask_names`. They keep the file's
    # resolution but cover only the object, so a large frame costs no more than its objects do.
    patches: list[Tensor]
    windows: Tensor  # float (G, 4): what each patch covers of the input frame
    mask_names: tuple[str, ...]
    polygons: list[list[Polygons]]  # the same masks in the input frame, if `Detector.targets` asks for them


class TestImage(NamedTuple):
    pixels: Tensor  # uint8 RGB (H, W, 3), the input frame
    image_id: Id
    size: tuple[int, int]  # height and width of the original


class TrainingImages:
    """Draws from the frames in which every visible object has the label that the detector trains on."""

    def __init__(self, dataset: Dataset, detector: Detector, targets: tuple[str, ...]) -> None:
        self.dataset, self.detector, self.masks = dataset, detector, source_masks(targets)
        modal = detector.labels == "visible"
        needs_visible = modal or self.masks != ("amodal",)
        if needs_visible and dataset.instances and all(each.visible is None for each in dataset.instances):
            raise BadInput(f"{dataset.name}: this method trains on visible masks, which the dataset lacks")

        frames: list[tuple[int, list[Instance]]] = []
        for position, instances in enumerate(dataset.by_frame):
            seen = [
                replace(each, amodal=each.visible) if modal else each
                for each in instances
                if not each.crowd and (rle.area(each.visible) if each.visible else not needs_visible)
            ]
            # An object without its label would be taught as background.
            if all(each.amodal is not None for each in seen):
                objects = [each for each in seen if each.amodal and rle.area(each.amodal)]
                if objects or detector.empty_images:
                    frames.append((position, objects))
        if not any(objects for _, objects in frames):
            raise BadInput(
                f"{dataset.name}: nothing to train a detector on; "
                f"no frame has objects that all have {detector.labels} masks"
            )
        self.frames = Packed[tuple[int, list[Instance]]](*lines(frames), tuple[int, list[Instance]])

    def __len__(self) -> int:
        return len(self.frames)

    def draw(self, index: int, rng: np.random.Generator) -> TrainingImage:
        position, objects = self.frames[index]
        frame, sides = self.dataset.frames[position], self.detector.short_sides
        short_side = sides[rng.integers(len(sides))] if sides else None
        pixels = _resized(read_rgb(self.dataset, frame), short_side, self.detector.max_long_side)
        height, width = pixels.shape[:2]
        scale, flip = (width / frame.width, height / frame.height), rng.random() < self.detector.flip

        traced = []
        if self.detector.targets == "polygons":
            rule = self.detector.occluder_boxes if "occluder" in self.masks else None
            traced = trace(self.dataset, objects, rule)
            objects = [each.instance for each in traced]

        patches, corners = [], np.zeros((len(objects), 2, 4), np.float32)
        for row, masks in enumerate(self._masks(objects)):
            x0, y0, x1, y1 = rle.box(rle.union(masks))
            # Keep a pixel of background all round, or sampling would smear the patch's edge outwards.
            x0, y0 = max(x0 - 1, 0), max(y0 - 1, 0)
            x1, y1 = min(x1 + 1, frame.width), min(y1 + 1, frame.height)
            patches.append(np.stack([rle.decode(mask)[y0:y1, x0:x1].copy() for mask in masks]))
            corners[row] = traced[row].box if traced else rle.box(masks[0]), (x0, y0, x1, y1)
        corners *= [*scale, *scale]

        if flip:
            pixels, patches = pixels[:, ::-1], [patch[..., ::-1] for patch in patches]
            corners[..., [0, 2]] = width - corners[..., [2, 0]]
        labels = [self.dataset.labels[each.category_id] for each in objects]
        return TrainingImage(
            pixels=torch.from_numpy(pixels.copy()),
            boxes=torch.from_numpy(corners[:, 0].copy()),
            labels=torch.tensor(labels, dtype=torch.long),
            patches=[torch.from_numpy(patch.copy()) for patch in patches],
            windows=torch.from_numpy(corners[:, 1].copy()),
            mask_names=self.masks,
            polygons=[
                [moved(each.polygons[name], scale, width if flip else None) for name in self.masks]
                for each in traced
            ],
        )

    def collate(self, items: Sequence[TrainingImage]) -> list[TrainingImage]:
        """Images differ in size; the model pads them after normalising."""
        return list(items)

    def _masks(self, objects: list[Instance]) -> list[tuple[Rle, ...]]:
        columns = [
            occluder_masks(objects, objects, self.detector.occluder_boxes)
            if name == "occluder"
            else [getattr(each, name) for each in objects]
            for name in self.masks
        ]
        return list(zip(*columns, strict=True))


class TestImages:
    """Yields every frame, without its labels."""

    def __init__(self, dataset: Dataset, detector: Detector) -> None:
        self.dataset = dataclasses.replace(dataset, categories={}, instances=[])
        self.detector = detector

    def __len__(self) -> int:
        return len(self.dataset.frames)

    def __getitem__(self, index: int) -> TestImage:
        frame = self.dataset.frames[index]
        return as_test_image(read_rgb(self.dataset, frame), frame.id, self.detector)


def as_test_image(rgb: NDArray[np.uint8], image_id: Id, detector: Detector) -> TestImage:
    """Resize pixels (H, W, 3) into what `DetectionModel.predict` takes."""
    pixels = _resized(rgb, detector.test_short_side, detector.max_long_side)
    return TestImage(torch.from_numpy(pixels.copy()), image_id, (rgb.shape[0], rgb.shape[1]))


def _resized(rgb: NDArray[np.uint8], short_side: int | None, max_long_side: int) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    scale = min(short_side / min(height, width) if short_side else 1, max_long_side / max(height, width))
    size = max(1, int(width * scale + 0.5)), max(1, int(height * scale + 0.5))
    if size == (width, height):
        return rgb
    # The authors use Pillow, whose bilinear filter, unlike OpenCV's, does not alias when it shrinks.
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))


def cut_targets(
    image: TrainingImage, boxes: Tensor, objects: Tensor, names: Sequence[str], size: int
) -> dict[str, Tensor]:
    """Cut 0-or-1 float targets (N, M, M) at input-frame boxes (N, 4), each of one of `objects` (N,)."""
    cut = boxes.new_zeros((len(boxes), len(image.mask_names), size, size))
    windows = image.windows[objects].view(-1, 2, 2)
    in_window = (boxes.view(-1, 2, 2) - windows[:, :1]) / windows.diff(dim=1)  # 0 to 1 spans the patch
    for index in set(objects.tolist()):
        patch, rows = image.patches[index], objects == index
        if image.polygons:
            outlines = image.polygons[index]
            filled = [[rasterise(each, box, size) for each in outlines] for box in boxes[rows].tolist()]
            cut[rows] = cut.new_tensor(np.array(filled))
            continue
        in_patch = (in_window[rows] * boxes.new_tensor([patch.shape[2], patch.shape[1]])).view(-1, 4)
        cut[rows] = roi_align(patch[None].float(), F.pad(in_patch, (1, 0)), (size, size), aligned=True)
    return {name: each.float() for name, each in _named(cut >= 0.5, image, names).items()}


def full_targets(image: TrainingImage, names: Sequence[str]) -> dict[str, Tensor]:
    """Return boolean targets (G, H, W) of the whole input frame."""
    height, width = image.pixels.shape[:2]
    full = image.boxes.new_zeros((len(image.boxes), len(image.mask_names), height, width), dtype=torch.bool)
    for masks, patch, window in zip(full, image.patches, image.windows.view(-1, 2, 2), strict=True):
        pixels = window.round()  # those whose centres the patch covers
        x0, y0, x1, y1 = pixels.flatten().int().tolist()
        if x1 > x0 and y1 > y0:
            scale = window.new_tensor([patch.shape[2], patch.shape[1]]) / window.diff(dim=0)
            box = F.pad(((pixels - window[0]) * scale).view(1, 4), (1, 0))
            sampled = roi_align(patch[None].float(), box, (y1 - y0, x1 - x0), aligned=True)
            masks[:, y0:y1, x0:x1] = sampled[0] >= 0.5
    return _named(full, image, names)


def _named(stacked: Tensor, image: TrainingImage, names: Sequence[str]) -> dict[str, Tensor]:
    masks = dict(zip(image.mask_names, stacked.unbind(1), strict=True))
    if "invisible" in names:
        masks["invisible"] = masks["amodal"] ^ masks["visible"]
    return {name: masks[name] for name in names}


def paste_rle(probabilities: NDArray[np.float32], box: Sequence[float], height: int, width: int) -> Rle:
    """Stretch (M, M) probabilities over a box of the frame, bilinearly, and keep those of 0.5 or more.

    Unlike `amodalbench.masks.patch.paste`, the box is not rounded: half a pixel matters on small objects.
    """
    rows, down = _stretch(box[1], box[3], probabilities.shape[0], height)
    columns, across = _stretch(box[0], box[2], probabilities.shape[1], width)
    mask = np.zeros((height, width), np.uint8, order="F")
    mask[rows, columns] = down @ probabilities @ across.T >= 0.5
    return rle.encode(mask)


def coco_result(
    image_id: Id, category_id: Id, score: float, masks: dict[str, Rle], detector: Detector
) -> dict[str, Any]:
    if detector.labels == "visible":  # a modal detector's one mask answers both questions
        masks.setdefault("visible", masks["amodal"])
    fields = {RESULT_FIELDS[name]: mask for name, mask in masks.items()}
    return {"image_id": image_id, "category_id": category_id, "score": score, **fields}


def _stretch(start: float, end: float, cells: int, limit: int) -> tuple[slice, NDArray[np.float32]]:
    """Return the pixels that a span touches on one axis, and each one's weights (pixels, cells)."""
    first = max(int(start), 0)
    pixels = np.arange(first, min(int(end) + 1, limit), dtype=np.float32)
    in_cells = (pixels + 0.5 - start) * (cells / max(end - start, 1e-6)) - 0.5
    weights = np.maximum(1 - np.abs(in_cells[:, None] - np.arange(cells, dtype=np.float32)), 0)
    return slice(first, first + len(pixels)), weights


class Traced(NamedTuple):
    instance: Any  # an `Instance` that has an amodal mask
    box: Sequence[float]  # x0, y0, x1, y1
    polygons: dict[str, Polygons]  # by the name of the mask


def trace(dataset: Dataset, objects: Sequence[Instance], occluder_boxes: Boxes | None) -> list[Traced]:
    """Trace one frame's objects, but for those that are too thin. Without a rule, trace no occluders."""
    found = [_traced(dataset, each) for each in objects]
    found = [each for each in found if all(each.polygons.values())]
    if occluder_boxes:
        # A neighbour is chosen by the box of its true mask, but it contributes its filled polygons.
        neighbours = []
        for it, _, own in found:
            filled = _filled(own["visible"], *it.amodal["size"])
            neighbours.append(replace(it, amodal=getattr(it, occluder_boxes), visible=filled))
        for row, each in enumerate(found):
            others = neighbours[:row] + neighbours[row + 1 :]
            each.polygons["occluder"] = _surround(occluder_mask(each.instance, others, "amodal"))
    return found


def moved(polygons: Polygons, scale: tuple[float, float], mirror_width: int | None) -> Polygons:
    """Scale polygons, and mirror them if a width is given. The authors' code truncates integer points."""
    scaled = [(each * scale).astype(each.dtype) for each in polygons]
    return [each * (-1, 1) + (mirror_width, 0) for each in scaled] if mirror_width else scaled


def rasterise(polygons: Polygons, box: Sequence[float], size: int) -> NDArray[np.bool_]:
    """Fill the polygons in a grid (size, size) that covers the box x0, y0, x1, y1."""
    start, end = np.reshape(box, (2, 2))
    scale = size / np.maximum(end - start, 0.1)
    return rle.decode(_filled([(each - start) * scale for each in polygons], size, size))


def _traced(dataset: Dataset, instance: Any) -> Traced:
    """Take the amodal box and polygons from the file if it has them, and trace the rest."""
    box_text, polygon_text = dataset.as_written.get(instance.amodal["counts"], (b"", b""))
    box: Sequence[float] = rle.box(instance.amodal)
    with suppress(msgspec.DecodeError):
        x, y, width, height = msgspec.json.decode(box_text, type=tuple[float, float, float, float])
        box = np.clip([x, y, x + width, y + height], 0, instance.amodal["size"][::-1] * 2).tolist()
    try:
        written = msgspec.json.decode(polygon_text, type=list[list[int | float]])
        amodal = [np.reshape(each, (-1, 2)) for each in written if len(each) >= 6 and len(each) % 2 == 0]
    except msgspec.DecodeError:
        amodal = _border(instance.amodal)
    return Traced(instance, box, {"amodal": amodal, "visible": _border(instance.visible or instance.amodal)})


def _filled(polygons: Polygons, height: int, width: int) -> Rle:
    return to_rle([each.ravel().astype(float).tolist() for each in polygons], height, width)


def _border(mask: Rle) -> Polygons:
    """Join the indices of the mask's border pixels, which gives up half a pixel all round."""
    contours, _ = cv2.findContours(rle.decode(mask).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [each[:, 0] for each in contours if len(each) >= 3]


def _surround(mask: Rle) -> Polygons:
    """Join the indices of the pixels just outside the mask, and thin the longer contours."""
    x0, y0, x1, y1 = rle.box(mask)
    x0, y0 = max(x0 - 1, 0), max(y0 - 1, 0)
    polygons = []
    for contour in find_contours(rle.decode(mask)[y0 : y1 + 2, x0 : x1 + 2], 0):
        step = next(step for points, step in _THINNING.items() if len(contour) > points)
        polygons.append(contour[::step, ::-1] + (x0, y0))
    return polygons
