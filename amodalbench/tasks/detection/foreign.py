"""Backbones and detectors that other codebases saved, in this detector's keys."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from amodalbench.files import stamps
from amodalbench.nn.pretrained import local_file, read_checkpoint

COCO_IDS = [id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

BOX_HEAD = "roi_head.bbox_head."
CLASSIFIER, REGRESSOR = BOX_HEAD + "fc_cls.", BOX_HEAD + "fc_reg."

# Each table is a list of substitutions, applied to every key in turn.
_BOX_PREDICTORS = {
    r"^roi_heads\.box_predictor\.cls_score\.": CLASSIFIER,
    r"^roi_heads\.box_predictor\.bbox_pred\.": REGRESSOR,
}
# torchvision's Faster and Mask R-CNN. Its newer files wrap some convolutions in a Sequential.
_TORCHVISION = _BOX_PREDICTORS | {
    r"^backbone\.body\.": "backbone.",
    r"^backbone\.fpn\.inner_blocks\.(\d)\.(0\.)?": r"neck.lateral_convs.\1.conv.",
    r"^backbone\.fpn\.layer_blocks\.(\d)\.(0\.)?": r"neck.fpn_convs.\1.conv.",
    r"^rpn\.head\.conv\.(0\.0\.)?": "rpn_head.rpn_conv.",
    r"^rpn\.head\.cls_logits\.": "rpn_head.rpn_cls.",
    r"^rpn\.head\.bbox_pred\.": "rpn_head.rpn_reg.",
    r"^roi_heads\.box_head\.fc6\.": BOX_HEAD + "shared_fcs.0.",
    r"^roi_heads\.box_head\.fc7\.": BOX_HEAD + "shared_fcs.1.",
}
_LEVELS = range(4)  # Detectron and Detectron2 number stages and pyramid levels from 2
_DETECTRON2 = _BOX_PREDICTORS | {
    r"^backbone\.bottom_up\.": "",
    r"^stem\.": "backbone.",
    **{rf"^res{n + 2}\.": f"backbone.layer{n + 1}." for n in _LEVELS},
    r"\.conv(\d)\.norm\.": r".bn\1.",
    r"\.shortcut\.norm\.": ".downsample.1.",
    r"\.shortcut\.": ".downsample.0.",
    **{rf"^backbone\.fpn_lateral{n + 2}\.": f"neck.lateral_convs.{n}.conv." for n in _LEVELS},
    **{rf"^backbone\.fpn_output{n + 2}\.": f"neck.fpn_convs.{n}.conv." for n in _LEVELS},
    r"^proposal_generator\.rpn_head\.conv\.": "rpn_head.rpn_conv.",
    r"^proposal_generator\.rpn_head\.objectness_logits\.": "rpn_head.rpn_cls.",
    r"^proposal_generator\.rpn_head\.anchor_deltas\.": "rpn_head.rpn_reg.",
    r"^roi_heads\.box_head\.fc1\.": BOX_HEAD + "shared_fcs.0.",
    r"^roi_heads\.box_head\.fc2\.": BOX_HEAD + "shared_fcs.1.",
}
# The Caffe2 names of MSRA's ResNets, such as `res2_0_branch2a_bn_s`, to Detectron2's.
_MSRA = {
    r"^(res_)?conv1_": "stem.conv1_",
    r"^(res\d)_(\d+)_": r"\1.\2.",
    r"branch1": "shortcut",
    **{f"branch2{letter}": f"conv{number}" for number, letter in enumerate("abc", 1)},
    r"_bn_": ".norm_",
    r"_[ws]$": ".weight",
    r"_b$": ".bias",
}


class Foreign(NamedTuple):
    state: dict[str, Tensor]  # a mask head's keys stay as they were
    caffe: bool  # whether such a file follows `Detector.caffe`'s conventions


def read_foreign(source: str) -> Foreign:
    state, config = read_checkpoint(source)

    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in state)

    if "res_conv1_bn_s" in state:
        return Foreign(_from_msra(state), caffe=True)
    # Detectron2 does not save its conventions. Its detectors, and AISFormer's, default to Caffe's; the bare
    # backbones in its keys are converted from torchvision.
    if has("backbone.bottom_up.") or "stem.conv1.norm.weight" in state:
        return Foreign(_renamed(state, _DETECTRON2), caffe=has("backbone.bottom_up.res2."))
    if has("backbone.body."):
        return Foreign(_from_torchvision(state), caffe=False)
    if has("backbone."):
        return _from_mmdet(state, config)
    return Foreign({"backbone." + _from_timm_regnet(key): value for key, value in state.items()}, caffe=False)


def follows_caffe(source: str | None) -> bool:
    """Whether the weights that training starts from do. Nothing is downloaded to find out."""
    if file := local_file(source) if source else None:
        return _follows_caffe(file, stamps((file,)))
    return str(source).endswith(".pkl")  # so that records are found without the file


@lru_cache(maxsize=8)
def _follows_caffe(file: Path, stamp: object) -> bool:
    return read_foreign(str(file)).caffe


def _renamed(state: Mapping[str, Tensor], table: Mapping[str, str]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in state.items():
        for pattern, ours in table.items():
            key = re.sub(pattern, ours, key)
        renamed[key] = value
    return renamed


def _from_msra(blobs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    # Detectron reads no convolution's bias either.
    state = _renamed(
        {key: each for key, each in blobs.items() if key.endswith(("_w", "_bn_s", "_bn_b"))}, _MSRA
    )
    for key, scale in list(state.items()):
        if key.endswith(".norm.weight"):  # their statistics are folded into the scale and the bias
            norm = key.removesuffix("weight")
            state |= {
                norm + "running_mean": torch.zeros_like(scale),
                norm + "running_var": torch.ones_like(scale),
            }
    return _renamed(state, _DETECTRON2)


def _from_mmdet(state: dict[str, Tensor], config: str) -> Foreign:
    caffe, stem = bool(re.search(r"""style=['"]caffe['"]""", config)), "backbone.conv1.weight"
    if not caffe and "to_rgb=False" in config and stem in state:  # its RegNets take scaled BGR pixels
        state = state | {stem: state[stem].flip(1)}
    return Foreign(state, caffe)


def _from_timm_regnet(key: str) -> str:
    """ResNets, and mmdet's own RegNets, need no renaming and pass through."""
    key = re.sub(r"^stem\.(conv|bn)\.", r"\g<1>1.", key)
    key = re.sub(r"^s(\d)\.b(\d+)\.", lambda block: f"layer{block[1]}.{int(block[2]) - 1}.", key)
    key = re.sub(r"\.conv(\d)\.(conv|bn)\.", r".\2\1.", key)
    return key.replace("downsample.conv.", "downsample.0.").replace("downsample.bn.", "downsample.1.")


def _from_torchvision(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = _renamed(state, _TORCHVISION)
    for key, value in renamed.items():
        # torchvision has a row for each of the ids 0 to 90, with background first; mmdet has it last.
        if key.startswith(CLASSIFIER) and len(value) == 91:
            renamed[key] = value[torch.tensor([*COCO_IDS, 0])]
        elif key.startswith(REGRESSOR) and len(value) == 4 * 91:
            renamed[key] = value.unflatten(0, (91, 4))[torch.tensor(COCO_IDS)].flatten(0, 1)
    return renamed
