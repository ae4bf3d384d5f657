"""VRSP-Net's coarse and refined passes share one amodal and one visible head.

N is regions, C channels, S the side of a region's features, and M = 2S the side of its masks.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import StandardHead, channels_last, region_losses
from amodalbench.plugins import Added, Amount, Count, MaskHead, MethodInfo, Pretrained, Shapes

from .prior import ShapeMemory

CONV_MATCHING, DECONV_MATCHING = 0.01, 0.05
TRUE_MASK_CLASS_WEIGHT = 0.1


class Pass(NamedTuple):
    """A pass holds the outputs of one run of a standard head."""

    conv: Tensor  # (N, width, S, S)
    deconv: Tensor  # (N, width, M, M)
    logits: Tensor  # (N, M, M)


class Passes(NamedTuple):
    coarse_amodal: Pass
    coarse_visible: Pass
    visible: Pass
    amodal: Pass
    shapes: Tensor  # probabilities (N, neighbours, S, S)


def run(head: StandardHead, features: Tensor, labels: Tensor) -> Pass:
    conv = head.convs(channels_last(features))
    deconv = head.deconv(conv)
    return Pass(conv, deconv, head.predictor(deconv, labels))


def pooled(masks: Tensor) -> Tensor:
    """Average (N, M, M) down to (N, 1, S, S)."""
    return F.avg_pool2d(masks[:, None], 2)


def halved(masks: Tensor) -> Tensor:
    """Cut 0-or-1 floats (N, M, M) at half their side, as 0-or-1 floats (N, 1, S, S)."""
    return (pooled(masks) >= 0.5).float()


def overlap(logits: Tensor, truth: Tensor) -> Tensor:
    """Return each region's IoU (N,) between logits and 0-or-1 floats (N, M, M); 0 where both are empty."""
    predicted, true = logits > 0, truth.bool()
    return (predicted & true).sum((1, 2)) / (predicted | true).sum((1, 2)).clamp(min=1)


def mismatch(features: Tensor, teacher: Tensor) -> Tensor:
    """Return one minus the mean cosine between two sets of regions' features (N, C, H, W)."""
    ours, theirs = (maps.movedim(1, -1).flatten(1).float() for maps in (features, teacher.detach()))
    # `cosine_similarity` would first normalise both, which costs several passes over large maps.
    lengths = ours.norm(dim=1) * theirs.norm(dim=1)
    return 1 - ((ours * theirs).sum(1) / lengths.clamp(min=1e-8)).mean()


def build_classifier(in_features: int, width: int, num_classes: int) -> nn.Sequential:
    first, second, last = (
        nn.Linear(in_features, width),
        nn.Linear(width, width),
        nn.Linear(width, num_classes),
    )
    for layer in (first, second):
        nn.init.kaiming_uniform_(layer.weight, a=1)
    nn.init.normal_(last.weight, std=0.01)
    for layer in (first, second, last):
        nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), last)


class VRSPNet(MaskHead):
    info = MethodInfo(
        name="vrsp-net",
        title="VRSP-Net",
        version=2,
        citation="Xiao, Xu, Zhong, Luo, Li and Gao. Amodal Segmentation Based on Visible Region Segmentation "
        "and Shape Prior. AAAI 2021.",
        inputs={"rgb"},
        config=Path(__file__).with_name("config.yaml"),
    )
    targets = ("amodal", "visible")
    prior: ShapeMemory

    def __init__(
        self,
        in_channels: int,
        roi_size: int,
        num_classes: int,
        width: Count = 256,
        convs: Count = 4,
        prior_width: Count = 8,
        prior_depth: Count = 3,
        codes: Count = 1024,
        neighbours: Count = 16,
        classifier_width: Count = 1024,
        classifier_weight: Amount = 0.25,
        rescore_by_class: Annotated[bool, Shapes.PREDICTION] = True,
        # α; below 2, a score could turn negative
        shape_tolerance: Annotated[float, Meta(ge=2), Shapes.PREDICTION] = 2.0,
        autoencoder: Annotated[str | None, Added(None)] = None,  # a file of the authors', used as it is
        # The weights of version 1 have one convolution less in the decoder, and rescore by probabilities.
        short_decoder: Annotated[bool, Added(True)] = False,
        rescore_by_probabilities: Annotated[bool, Added(True), Shapes.PREDICTION] = False,
    ) -> None:
        super().__init__()
        self.neighbours, self.classifier_weight = neighbours, classifier_weight
        self.rescore_by_class, self.shape_tolerance = rescore_by_class, shape_tolerance
        self.autoencoder, self.rescore_by_probabilities = autoencoder, rescore_by_probabilities
        self.prior = ShapeMemory(2 * roi_size, num_classes, prior_width, prior_depth, codes, short_decoder)
        self.amodal = StandardHead(in_channels, width, convs, num_classes)
        self.visible = StandardHead(in_channels, width, convs, num_classes)
        self.fuse = nn.Conv2d(in_channels + neighbours, in_channels, 3, padding=1)
        self.classifier: nn.Module | None = None
        if num_classes > 1:
            self.classifier = build_classifier(in_channels * roi_size**2, classifier_width, num_classes)

    @classmethod
    def pretrained_for(cls, options: Mapping[str, Any]) -> Pretrained | None:
        if source := options.get("autoencoder"):
            return Pretrained(source=source, trained_on=f"the autoencoder {Path(source).name}")
        return None

    def load_pretrained(self) -> None:
        if self.autoencoder:
            self.prior.load_released(self.autoencoder)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        passes = self._passes(features, labels)
        return {"amodal": passes.amodal.logits, "visible": passes.visible.logits}

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        amodal, visible = targets["amodal"], targets["visible"]
        passes = self._passes(features, labels)
        guided_amodal = self._complete(features * halved(visible), passes.shapes, labels)
        guided_visible = run(self.visible, features * halved(amodal), labels)
        # A refined mask is only asked to be as good as the other coarse mask, which guides it.
        amodal_trust = overlap(passes.coarse_visible.logits, visible)
        visible_trust = overlap(passes.coarse_amodal.logits, amodal)

        losses = {}
        for name, coarse, refined, guided, trust in (
            ("amodal", passes.coarse_amodal, passes.amodal, guided_amodal, amodal_trust),
            ("visible", passes.coarse_visible, passes.visible, guided_visible, visible_trust),
        ):
            losses[name] = (trust * region_losses(refined.logits, targets[name])).mean()
            losses[f"coarse_{name}"] = region_losses(coarse.logits, targets[name]).mean()
            losses[f"guided_{name}"] = region_losses(guided.logits, targets[name]).mean()
            losses[f"{name}_matching"] = CONV_MATCHING * mismatch(coarse.conv, guided.conv)
            losses[f"{name}_matching"] += DECONV_MATCHING * mismatch(coarse.deconv, guided.deconv)
        if self.classifier is not None:
            seen = passes.visible.logits.detach()
            predicted = F.cross_entropy(self.classifier(features * pooled(seen)), labels, reduction="none")
            true = F.cross_entropy(self.classifier(features * pooled(visible)), labels, reduction="none")
            both = torch.cat([overlap(seen, visible) * predicted, TRUE_MASK_CLASS_WEIGHT * true])
            losses["reclassification"] = self.classifier_weight * both.mean()
        return losses

    def rescore(self, features: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
        """Take the geometric mean of the score, the likeness to a known shape, and the classifier's vote."""
        passes = self._passes(features, labels)
        mask = (passes.amodal.logits > 0).float()
        shape = self.prior.nearest(mask, labels, 1)[:, 0]
        if not self.rescore_by_probabilities:
            shape = (shape > 0.5).float()
        distance = (mask - shape).abs().mean((1, 2))
        factors = [scores.float(), (self.shape_tolerance - distance).log() / math.log(self.shape_tolerance)]
        if self.rescore_by_class and self.classifier is not None:
            classes = self.classifier(features * pooled(passes.visible.logits)).float().softmax(1)
            factors.append(0.6 + 0.4 * classes.gather(1, labels[:, None])[:, 0])
        return torch.stack(factors).prod(0) ** (1 / len(factors))

    def _passes(self, features: Tensor, labels: Tensor) -> Passes:
        coarse_amodal, coarse_visible = (
            run(self.amodal, features, labels),
            run(self.visible, features, labels),
        )
        visible = run(self.visible, features * pooled(coarse_amodal.logits).sigmoid(), labels)
        shapes = F.avg_pool2d(self.prior.nearest(coarse_amodal.logits.sigmoid(), labels, self.neighbours), 2)
        amodal = self._complete(features * pooled(visible.logits).sigmoid(), shapes, labels)
        return Passes(coarse_amodal, coarse_visible, visible, amodal, shapes)

    def _complete(self, visible_features: Tensor, shapes: Tensor, labels: Tensor) -> Pass:
        return run(self.amodal, self.fuse(channels_last(torch.cat([visible_features, shapes], 1))), labels)
