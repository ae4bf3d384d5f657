"""Build mmdet's two-stage detector from `Detector` settings, matching Detectron2's Mask R-CNN with FPN."""

from typing import Any, ClassVar

from mmengine import ConfigDict
from mmengine.model import initialize
from torch import Tensor, nn

from amodalbench.plugins.head import MaskHead
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.mmcv_ops import (
    BasicBlock,
    MaxIoUAssigner,
    RegNet,
    ResNet,
    RPNHead,
    TwoStageDetector,
)
from amodalbench.tasks.detection.roi_head import AmodalRoIHead

Config = dict[str, Any]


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
_SMALL_RESNET = {
    "type": SmallResNet,
    "stem_channels": 16,
    "base_channels": 24,
    "num_stages": 3,
} | _THREE_STAGES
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
        backbone |= {
            "frozen_stages": 1,
            "norm_eval": True,
            "norm_cfg": {"type": "BN", "requires_grad": False},
        }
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
            test_cfg={
                "rpn": _proposals(*settings.test_proposals),
                "rcnn": {
                    name: getattr(settings, name) for name in ("min_score", "nms_iou", "max_detections")
                },
            },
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
