"""The RoI head joins mmdet's box branch to a `MaskHead` plugin, and cuts the targets that it asks for."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from amodalbench.plugins.head import MaskHead
from amodalbench.tasks.detection.mmcv_ops import MODELS, StandardRoIHead, bbox2roi
from amodalbench.tasks.detection.region_masks import cut_targets
from amodalbench.tasks.detection.samples import TrainingImage

Pyramid = Sequence[Tensor]

REGIONS_AT_ONCE = 100  # bounds the memory of prediction, however many candidates there are


class ScoredBoxes(NamedTuple):
    boxes: Tensor  # (N, 4): x0, y0, x1, y1 in the input frame
    labels: Tensor  # (N,)
    scores: Tensor  # (N,), highest first


class AmodalRoIHead(StandardRoIHead):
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
            targets.append(cut_targets(image, boxes[-1], objects, head.targets, size))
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
