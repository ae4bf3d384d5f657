"""Build mmdet's two-stage detector around a mask head, as Detectron2's Mask R-CNN with FPN, and run it."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from mmengine import ConfigDict
from mmengine.model import initialize
from mmengine.structures import InstanceData
from msgspec.structs import asdict
from torch import Tensor, nn
from torchvision.ops import batched_nms

from amodalbench.data.schema import Id
from amodalbench.errors import RunFailed
from amodalbench.plugins import MaskHead, to_probabilities
from amodalbench.tasks.detection import mmcv_ops, samples  # noqa: F401 - mmdet's imports need mmcv_ops
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.foreign import load_start
from amodalbench.tasks.detection.samples import RESULT_FIELDS, TestImage, TrainingImage

# isort: split
from mmdet.models import RegNet, ResNet, RPNHead, StandardRoIHead, TwoStageDetector
from mmdet.models.backbones.resnet import BasicBlock
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi

Pyramid = Sequence[Tensor]
Config = dict[str, Any]

REGIONS_AT_ONCE = 100  # bounds the memory of prediction, however many candidates there are
# Mean and deviation of each channel, in 0..255.
_IMAGENET_RGB = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CAFFE_BGR = (103.53, 116.28, 123.675), (1.0, 1.0, 1.0)
_PAD_TO = 32


class ScoredBoxes(NamedTuple):
    boxes: Tensor  # (N, 4): x0, y0, x1, y1 in the input frame
    labels: Tensor  # (N,)
    scores: Tensor  # (N,), highest first


class AmodalRoIHead(StandardRoIHead):
    """Joins mmdet's box branch to a `MaskHead` plugin, and cuts the targets that it asks for."""

    mask_head: MaskHead

    def init_mask_head(self, mask_roi_extractor: dict[str, Any], mask_head: MaskHead) -> None:
        self.mask_roi_extractor, self.mask_head = MODELS.build(mask_roi_extractor), mask_head

    def _bbox_forward(self, x: Pyramid, rois: Tensor) -> dict[str, Tensor]:
        features = self.bbox_roi_extractor(x[: self.bbox_roi_extractor.num_inputs], rois)
        tower = self.mask_head.box_tower
        logits, deltas = self.bbox_head(features if tower is None else tower(features))
        return {"cls_score": logits.float(), "bbox_pred": deltas.float(), "bbox_feats": features}

    def mask_features(self, x: Pyramid, rois: Tensor) -> Tensor:
        """Pool features (N, C, S, S) for RoIs (N, 5), each an image's position in the batch and a box."""
        return self.mask_roi_extractor(x[: self.mask_roi_extractor.num_inputs], rois)

    def mask_loss(
        self, x: Pyramid, sampling_results: list[Any], bbox_feats: Tensor, batch_gt_instances: list[Any]
    ) -> dict[str, dict[str, Tensor]]:
        head, size = self.mask_head, 2 * self.mask_roi_extractor.roi_layers[0].output_size[0]
        boxes, labels, targets = [], [], []
        for sampled, truth in zip(sampling_results, batch_gt_instances, strict=True):
            image: TrainingImage = truth.image
            kept = torch.randperm(len(sampled.pos_inds))[: self.train_cfg.mask_rois]
            objects = sampled.pos_assigned_gt_inds[kept]
            boxes.append(sampled.pos_priors[kept])
            labels.append(image.labels[objects])
            targets.append(samples.cut_targets(image, boxes[-1], objects, head.targets, size))
        joined = {name: torch.cat([each[name] for each in targets]) for name in head.targets}
        regions, classes, weight = bbox2roi(boxes), torch.cat(labels), 1.0
        if not len(regions):
            # Other processes wait for this one in the head's gradients and synchronised BatchNorm, so the
            # head still runs, on two made-up regions that count for nothing.
            regions, classes, weight = regions.new_tensor([[0, 0, 0, 32, 32]] * 2), classes.new_zeros(2), 0.0
            joined = {name: regions.new_ones((2, size, size)) for name in head.targets}
        losses = head.loss(self.mask_features(x, regions), classes, joined)
        return {"loss_mask": {f"mask_{name}": weight * loss for name, loss in losses.items()}}

    def detect(self, x: Pyramid, proposals: Tensor, shape: tuple[int, int]) -> ScoredBoxes:
        """Classify and refine one image's proposals (P, 4). `shape` is the input frame's height and width."""
        if not len(proposals):
            return ScoredBoxes(proposals, proposals.new_zeros(0, dtype=torch.long), proposals.new_zeros(0))
        outputs = self._bbox_forward(x, bbox2roi([proposals]))
        scores = outputs["cls_score"].softmax(1)[:, :-1]  # background comes last
        rows, labels = (scores > self.test_cfg.min_score).nonzero(as_tuple=True)
        deltas = outputs["bbox_pred"].view(len(proposals), -1, 4)[rows, labels]
        boxes = self.bbox_head.bbox_coder.decode(proposals[rows], deltas, max_shape=shape)
        solid = (boxes[:, 2:] > boxes[:, :2]).all(1)  # clipping can leave nothing
        found = ScoredBoxes(boxes[solid], labels[solid], scores[rows, labels][solid])

        if type(self.mask_head).rescore is not MaskHead.rescore and len(found.boxes):
            rescored = [self.mask_head.rescore(f, e.labels, e.scores) for f, e in self.chunks(x, found)]
            found = found._replace(scores=torch.cat(rescored).float())
        # mmcv's own batched NMS fails on an empty input and overflows in half precision.
        kept = batched_nms(found.boxes, found.scores, found.labels, self.test_cfg.nms_iou)
        return ScoredBoxes(*(field[kept[: self.test_cfg.max_detections]] for field in found))

    def chunks(self, x: Pyramid, found: ScoredBoxes) -> Iterator[tuple[Tensor, ScoredBoxes]]:
        """Yield a few of one image's detections at a time, with their mask features."""
        for start in range(0, len(found.boxes), REGIONS_AT_ONCE):
            chunk = ScoredBoxes(*(field[start : start + REGIONS_AT_ONCE] for field in found))
            yield self.mask_features(x, bbox2roi([chunk.boxes])), chunk


class SmallResNet(ResNet):
    arch_settings: ClassVar = {8: (BasicBlock, (1, 1, 1)), 12: (BasicBlock, (1, 2, 2))}


class Float32RPNHead(RPNHead):
    """mmdet builds anchors in the type of these outputs, and half precision would round them."""

    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scores, deltas = super().forward_single(x)
        return scores.float(), deltas.float()


class Detectron2Assigner(MaxIoUAssigner):
    """A positive anchor regresses to the object that it overlaps most, even if it is another's best."""

    def assign_wrt_overlaps(self, overlaps: Tensor, gt_labels: Tensor) -> Any:
        result = super().assign_wrt_overlaps(overlaps, gt_labels)
        positive = result.gt_inds > 0  # mmdet numbers the objects from 1
        if len(overlaps):
            result.gt_inds[positive] = overlaps[:, positive].argmax(0) + 1
        return result


_THREE_STAGES = {"strides": (1, 2, 2), "dilations": (1, 1, 1), "out_indices": (0, 1, 2)}
_SMALL_RESNET = dict(_THREE_STAGES, type=SmallResNet, stem_channels=16, base_channels=24, num_stages=3)
_SMALL_REGNET = {"w0": 24, "wa": 20, "wm": 2, "group_w": 24, "depth": 5, "bot_mul": 1}

# Each backbone's config, and the widths of its stages from stride 4 on.
BACKBONES: dict[str, tuple[Config, list[int]]] = {
    "resnet50": ({"type": ResNet, "depth": 50}, [256, 512, 1024, 2048]),
    "resnet101": ({"type": ResNet, "depth": 101}, [256, 512, 1024, 2048]),
    "regnet": ({"type": RegNet, "arch": "regnetx_4.0gf"}, [80, 240, 560, 1360]),
    "resnet-small": (_SMALL_RESNET | {"depth": 8}, [24, 48, 96]),
    "resnet-small-deep": (_SMALL_RESNET | {"depth": 12}, [24, 48, 96]),
    "regnet-small": (
        _THREE_STAGES | {"type": RegNet, "arch": _SMALL_REGNET, "stem_channels": 16, "strides": (2, 2, 2)},
        [24, 48, 96],
    ),
}


def build_detector(head: MaskHead, settings: Detector, num_classes: int) -> TwoStageDetector:
    """Build the detector with random weights. The head keeps those that it has."""
    backbone, widths = BACKBONES[settings.backbone]
    backbone = backbone | {"style": "caffe" if settings.caffe else "pytorch", "norm_eval": False}
    neck: Config = {"type": "FPN", "in_channels": widths, "out_channels": settings.channels}
    if settings.weights or settings.start_from == "detector":
        # One or two images can't estimate BatchNorm's statistics, so pretrained ones are kept.
        backbone.update(frozen_stages=1, norm_eval=True, norm_cfg={"type": "BN", "requires_grad": False})
    # The full backbones have P2 to P6, pooling from P2 to P5. The small ones, for small frames, have P2 to
    # P4 and pool from P2, where the same rule would send all but the largest regions anyway.
    strides, roi_strides = ([4, 8, 16, 32, 64], [4, 8, 16, 32]) if len(widths) == 4 else ([4, 8, 16], [4])

    detector = TwoStageDetector(
        **ConfigDict(
            backbone=backbone,
            neck=neck | {"num_outs": len(strides)},
            rpn_head=_rpn(settings, strides),
            roi_head={
                "type": AmodalRoIHead,
                "bbox_roi_extractor": _extractor(settings.roi_size // 2, settings, roi_strides),
                "bbox_head": _box_head(head, settings, num_classes),
            },
            train_cfg=_training(settings),
            test_cfg={"rpn": _proposals(*settings.test_proposals), "rcnn": asdict(settings)},
        )
    )
    # This does what `init_weights` does, without its report of every parameter on standard output.
    for module in detector.modules():
        if getattr(module, "init_cfg", None):
            initialize(module, module.init_cfg)
    if settings.conventions == "detectron2":
        box_layers = getattr(detector.roi_head.bbox_head, "shared_fcs", [])
        for layer in (*detector.neck.modules(), *box_layers):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, a=1)  # a deviation of 1 / √fan-in
    detector.roi_head.init_mask_head(_extractor(settings.roi_size, settings, roi_strides), head)
    return detector


def _extractor(size: int, settings: Detector, strides: list[int]) -> Config:
    return {
        "type": "SingleRoIExtractor",
        "roi_layer": {"type": "RoIAlign", "output_size": size, "sampling_ratio": settings.roi_samples or 0},
        "out_channels": settings.channels,
        "featmap_strides": strides,
    }


def _rpn(settings: Detector, strides: list[int]) -> Config:
    anchors = {"scales": [settings.anchor_scale], "ratios": [0.5, 1, 2], "strides": strides}
    return {
        "type": Float32RPNHead,
        "in_channels": settings.channels,
        "feat_channels": settings.channels,
        "anchor_generator": {"type": "AnchorGenerator", **anchors},
        "loss_bbox": {"type": "L1Loss"},
    }


def _box_head(head: MaskHead, settings: Detector, num_classes: int) -> Config:
    common = {"num_classes": num_classes, "loss_bbox": {"type": "L1Loss", "loss_weight": settings.box_weight}}
    if head.box_tower is not None:
        return common | {"type": "BBoxHead", "in_channels": head.box_tower.out_features, "roi_feat_size": 1}
    return common | {
        "type": "Shared2FCBBoxHead",
        "in_channels": settings.channels,
        "roi_feat_size": settings.roi_size // 2,
        "fc_out_channels": settings.box_width,
    }


def _proposals(per_level: int, kept: int) -> Config:
    nms = {"type": "nms", "iou_threshold": 0.7}
    return {"nms_pre": per_level, "max_per_img": kept, "nms": nms, "min_bbox_size": 0}


def _training(settings: Detector) -> Config:
    assigner, sampler = {"type": "MaxIoUAssigner"}, {"type": "RandomSampler"}
    for_anchors = {"type": Detectron2Assigner} if settings.conventions == "detectron2" else assigner
    return {
        "rpn": {
            # Every object gets its best anchors, however poor, provided that they touch it.
            "assigner": for_anchors | {"pos_iou_thr": 0.7, "neg_iou_thr": 0.3, "min_pos_iou": 1e-6},
            "sampler": sampler | {"num": 256, "pos_fraction": 0.5, "add_gt_as_proposals": False},
            "allowed_border": -1,
            "pos_weight": -1,
        },
        "rpn_proposal": _proposals(*settings.train_proposals),
        "rcnn": {
            "assigner": assigner | {"pos_iou_thr": 0.5, "neg_iou_thr": 0.5, "match_low_quality": False},
            "sampler": sampler | {"num": settings.rois, "pos_fraction": settings.positive_share},
            "pos_weight": -1,
            "mask_rois": settings.mask_rois,
        },
    }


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
        proposing = self.detector.train_cfg.rpn_proposal
        rpn, proposals = self.detector.rpn_head.loss_and_predict(pyramid, objects, proposal_cfg=proposing)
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
        results = []
        for features, chunk in self.detector.roi_head.chunks(*self._detect(item)):
            logits = self.head(features, chunk.labels)
            maps = {it: to_probabilities(logits[it], self.head) for it in RESULT_FIELDS if it in logits}
            boxes, scores = _in_original(chunk.boxes, item).tolist(), chunk.scores.tolist()
            for row, label in enumerate(chunk.labels.tolist()):
                masks = {
                    name: samples.paste_rle(it[row], boxes[row], *item.size) for name, it in maps.items()
                }
                id_ = self.category_ids[label]
                results.append(samples.coco_result(item.image_id, id_, scores[row], masks, self.settings))
        return results

    @torch.no_grad()
    def attention(self, item: TestImage) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
        """Yield the box (4,) in the original image of each of `predict`'s detections, in the same order.

        With it come the head's `attention_maps`, each (h, w) over that box. Call it in eval mode.
        """
        head: Any = self.head
        for features, chunk in self.detector.roi_head.chunks(*self._detect(item)):
            maps = head.attention_maps(features)
            for row, box in enumerate(_in_original(chunk.boxes, item)):
                yield box, {name: each[row] for name, each in maps.items()}

    def _detect(self, item: TestImage) -> tuple[Pyramid, ScoredBoxes]:
        pyramid, (shape,) = self._pyramid([item.pixels.to(next(self.parameters()).device)])
        if not pyramid[-1].isfinite().all():  # that would pass for an image with nothing in it
            raise RunFailed("the detector's features are not finite. If training diverged, lower train.lr.")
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
