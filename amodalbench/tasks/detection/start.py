"""Start a detector from someone else's weights: a backbone, or a whole detector trained on COCO."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from amodalbench.data.schema import Id
from amodalbench.errors import BadInput
from amodalbench.nn.pretrained import read_weights
from amodalbench.tasks.detection.detector import Detector

COCO_IDS = [id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

_BOX_HEAD = "roi_head.bbox_head."
_PREDICTORS = (_BOX_HEAD + "fc_cls.", _BOX_HEAD + "fc_reg.")

# torchvision's Faster and Mask R-CNN. Its newer files wrap some convolutions in a Sequential.
_TORCHVISION = {
    r"backbone\.body\.": "backbone.",
    r"backbone\.fpn\.inner_blocks\.(\d)\.(0\.)?": r"neck.lateral_convs.\1.conv.",
    r"backbone\.fpn\.layer_blocks\.(\d)\.(0\.)?": r"neck.fpn_convs.\1.conv.",
    r"rpn\.head\.conv\.(0\.0\.)?": "rpn_head.rpn_conv.",
    r"rpn\.head\.cls_logits\.": "rpn_head.rpn_cls.",
    r"rpn\.head\.bbox_pred\.": "rpn_head.rpn_reg.",
    r"roi_heads\.box_head\.fc6\.": _BOX_HEAD + "shared_fcs.0.",
    r"roi_heads\.box_head\.fc7\.": _BOX_HEAD + "shared_fcs.1.",
    r"roi_heads\.box_predictor\.cls_score\.": _PREDICTORS[0],
    r"roi_heads\.box_predictor\.bbox_pred\.": _PREDICTORS[1],
}


def load_start(detector: nn.Module, settings: Detector, category_ids: Sequence[Id]) -> None:
    """Load the weights that the settings name, all of them or none. The mask head never takes any."""
    source = settings.weights
    if settings.start_from == "detector" and settings.pretrained in (None, "default"):
        raise BadInput(
            "detector.pretrained: this run starts from a detector trained on COCO, and none is named. Give a "
            f"{settings.backbone} FPN Faster or Mask R-CNN in mmdet's or torchvision's keys with "
            "--set detector.pretrained=FILE, or start from ImageNet with --set detector.start_from=backbone"
        )
    if source is None:
        return
    given = _in_our_keys(read_weights(source))
    whole = any(key.startswith("rpn_head.") for key in given)
    if settings.start_from == "detector" and not whole:
        raise BadInput(f"{source}: holds no whole detector in mmdet's or torchvision's keys")

    own = detector.state_dict()
    parts: tuple[str, ...] = ("backbone.", "neck.", "rpn_head.") if whole else ("backbone.",)
    if whole and _BOX_HEAD + "shared_fcs.0.weight" in own:  # a head's own box tower starts afresh
        parts += (_BOX_HEAD + "shared_fcs.", *(_PREDICTORS if list(category_ids) == COCO_IDS else ()))
    wanted = {key for key in own if key.startswith(parts) and not key.endswith("num_batches_tracked")}
    misfit = f"{source} does not fit detector.backbone={settings.backbone}"
    for key in sorted(wanted):
        if key not in given:
            raise BadInput(f"{misfit}: it lacks {key}")
        if given[key].shape != own[key].shape:
            raise BadInput(f"{misfit}: {key} is {list(given[key].shape)}, not {list(own[key].shape)}")
    for key in given:
        # ResNet-101 holds every key of ResNet-50, in the same shape.
        if key.startswith("backbone.layer") and key not in own:
            raise BadInput(f"{misfit}: it also has {key}")
    detector.load_state_dict(own | {key: given[key] for key in wanted})


def _in_our_keys(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if any(key.startswith("backbone.body.") for key in state):
        return _from_torchvision(state)
    if any(key.startswith("backbone.") for key in state):
        return dict(state)
    return {"backbone." + _from_timm_regnet(key): value for key, value in state.items()}


def _from_timm_regnet(key: str) -> str:
    """ResNets, and mmdet's own RegNets, need no renaming and pass through."""
    key = re.sub(r"^stem\.(conv|bn)\.", r"\g<1>1.", key)
    key = re.sub(r"^s(\d)\.b(\d+)\.", lambda block: f"layer{block[1]}.{int(block[2]) - 1}.", key)
    key = re.sub(r"\.conv(\d)\.(conv|bn)\.", r".\2\1.", key)
    return key.replace("downsample.conv.", "downsample.0.").replace("downsample.bn.", "downsample.1.")


def _from_torchvision(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in state.items():
        for pattern, ours in _TORCHVISION.items():
            key = re.sub("^" + pattern, ours, key)
        # torchvision has a row for each of the ids 0 to 90, with background first; mmdet has it last.
        if key.startswith(_PREDICTORS[0]) and len(value) == 91:
            value = value[torch.tensor([*COCO_IDS, 0])]
        elif key.startswith(_PREDICTORS[1]) and len(value) == 4 * 91:
            value = value.unflatten(0, (91, 4))[torch.tensor(COCO_IDS)].flatten(0, 1)
        renamed[key] = value
    return renamed
