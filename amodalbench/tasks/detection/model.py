"""Run a mask head inside the two-stage detector: losses in training, COCO results in testing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.structures import InstanceData
from torch import Tensor, nn

from amodalbench.data.schema import Id
from amodalbench.errors import BadInput, RunFailed
from amodalbench.plugins import MaskHead, to_probabilities
from amodalbench.tasks.detection.architecture import Pyramid, ScoredBoxes, build_detector
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.foreign import load_start
from amodalbench.tasks.detection.samples import (
    RESULT_FIELDS,
    TestImage,
    TrainingImage,
    coco_result,
    paste_rle,
)

# isort: split
from mmdet.structures import DetDataSample  # only after `architecture` has installed the ops

# Mean and deviation of each channel, in 0..255.
_IMAGENET_RGB = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CAFFE_BGR = (103.53, 116.28, 123.675), (1.0, 1.0, 1.0)
_PAD_TO = 32


class AttentionMaps(NamedTuple):
    """These are one image's detections, best first, on the CPU."""

    boxes: Tensor  # (N, 4): x0, y0, x1, y1 in the original image
    category_ids: list[Id]
    scores: Tensor  # (N,)
    maps: dict[str, Tensor]  # the head's `attention_maps`, (N, h, w) over each box; empty if N is 0


class DetectionModel(nn.Module):
    def __init__(self, head: MaskHead, detector: Detector, category_ids: list[Id]) -> None:
        super().__init__()
        self.settings, self.category_ids = detector, list(category_ids)
        self.detector = build_detector(head, detector, len(category_ids))

    @property
    def head(self) -> MaskHead:
        return self.detector.roi_head.mask_head

    def load_pretrained(self) -> None:
        load_start(self.detector, self.settings, self.category_ids)
        self.head.load_pretrained()

    def forward(self, batch: Sequence[TrainingImage]) -> dict[str, Tensor]:
        """Return named scalar losses. The head's names start with `mask_`."""
        pyramid, shapes = self._pyramid([image.pixels for image in batch])
        # mmdet's own `loss` would deep-copy every label, masks included, only to zero the RPN's classes.
        objects, classed = [], []
        for image, shape in zip(batch, shapes, strict=True):
            plain = InstanceData(bboxes=image.boxes, labels=torch.zeros_like(image.labels))
            objects.append(DetDataSample(metainfo=shape, gt_instances=plain))
            truth = InstanceData(bboxes=image.boxes, labels=image.labels)
            truth.set_field(image, "image", field_type="metainfo")
            classed.append(DetDataSample(gt_instances=truth))
        rpn, proposals = self.detector.rpn_head.loss_and_predict(
            pyramid, objects, proposal_cfg=self.detector.train_cfg.rpn_proposal
        )
        regions = self.detector.roi_head.loss(pyramid, proposals, classed)
        return {
            "rpn_class": sum(rpn["loss_rpn_cls"]),
            "rpn_box": sum(rpn["loss_rpn_bbox"]),
            "class": regions.get("loss_cls", regions["loss_bbox"]),  # absent with no RoIs; both are then 0
            "box": regions["loss_bbox"],
        } | {name: loss for name, loss in regions.items() if name.startswith("mask_")}

    @torch.no_grad()
    def predict(self, item: TestImage) -> list[dict[str, Any]]:
        """Return COCO results, best first. Only one mask at a time is ever as large as the frame."""
        pyramid, found = self._detect(item)
        results = []
        for features, chunk in self.detector.roi_head.chunks(pyramid, found):
            logits = self.head(features, chunk.labels)
            maps = {
                name: to_probabilities(logits[name], self.head) for name in RESULT_FIELDS if name in logits
            }
            boxes, scores = _in_original(chunk.boxes, item).tolist(), chunk.scores.tolist()
            for row, label in enumerate(chunk.labels.tolist()):
                masks = {name: paste_rle(each[row], boxes[row], *item.size) for name, each in maps.items()}
                results.append(
                    coco_result(item.image_id, self.category_ids[label], scores[row], masks, self.settings)
                )
        return results

    @torch.no_grad()
    def attention(self, item: TestImage) -> AttentionMaps:
        """Return where the head's queries look, for the detections of `predict`. Call it in eval mode."""
        attention_maps = getattr(self.head, "attention_maps", None)
        if attention_maps is None:
            raise BadInput(f"{self.head.info.name} has no attention maps")
        pyramid, found = self._detect(item)
        chunks = [attention_maps(features) for features, _ in self.detector.roi_head.chunks(pyramid, found)]
        return AttentionMaps(
            boxes=_in_original(found.boxes, item).cpu(),
            category_ids=[self.category_ids[label] for label in found.labels.tolist()],
            scores=found.scores.cpu(),
            maps={name: torch.cat([each[name] for each in chunks]).cpu() for name in next(iter(chunks), ())},
        )

    def _detect(self, item: TestImage) -> tuple[Pyramid, ScoredBoxes]:
        pyramid, (shape,) = self._pyramid([item.pixels.to(next(self.parameters()).device)])
        if not pyramid[-1].isfinite().all():  # that would pass for an image with nothing in it
            raise RunFailed(
                "the detector's features are not finite. If its training diverged, lower train.lr."
            )
        (proposals,) = self.detector.rpn_head.predict(pyramid, [DetDataSample(metainfo=shape)])
        return pyramid, self.detector.roi_head.detect(pyramid, proposals.bboxes, shape["img_shape"])

    def _pyramid(self, images: Sequence[Tensor]) -> tuple[Pyramid, list[dict[str, tuple[int, int]]]]:
        """Return the features of uint8 RGB images (H, W, 3), and each image's shape as mmdet wants it."""
        shapes = [(image.shape[0], image.shape[1]) for image in images]
        height, width = (-(-max(sides) // _PAD_TO) * _PAD_TO for sides in zip(*shapes, strict=True))
        batch = images[0].new_zeros((len(images), height, width, 3), dtype=torch.float32)
        mean, deviation = batch.new_tensor(_CAFFE_BGR if self.settings.caffe else _IMAGENET_RGB)
        for slot, image in zip(batch, images, strict=True):
            ordered = image.flip(2) if self.settings.caffe else image
            slot[: image.shape[0], : image.shape[1]] = (ordered - mean) / deviation
        # Left channels-last in memory, in which convolution and pooling are fastest.
        levels = self.detector.extract_feat(batch.permute(0, 3, 1, 2))
        # Under mixed precision mmdet would round the RoIs' coordinates to the features' type.
        pyramid = tuple(level.float() for level in levels)
        # mmdet samples only the anchors within `pad_shape`. Detectron2 samples those in the padding too.
        padded = (height, width) if self.settings.conventions == "detectron2" else None
        return pyramid, [{"img_shape": shape, "pad_shape": padded or shape} for shape in shapes]


def _in_original(boxes: Tensor, item: TestImage) -> Tensor:
    (height, width), (input_height, input_width) = item.size, item.pixels.shape[:2]
    return boxes * boxes.new_tensor([width / input_width, height / input_height] * 2)
