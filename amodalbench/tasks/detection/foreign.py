"""Load backbones and detectors that other codebases saved, and name their classes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from amodalbench.data.schema import Id, class_key
from amodalbench.errors import BadInput
from amodalbench.files import read_cached
from amodalbench.nn.pretrained import local_file, read_checkpoint
from amodalbench.plugins.detection import MaskHead
from amodalbench.tasks.adapter import Classes
from amodalbench.tasks.detection.detector import ClassNames, Detector

_KINS_NAMES = ("cyclist", "pedestrian", "car", "tram", "truck", "van", "misc")
KINS: Classes = list(zip((1, 2, 4, 5, 6, 7, 8), _KINS_NAMES, strict=True))
COCO_IDS = [id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_PUBLISHED_BY_COUNT: dict[int, ClassNames] = {len(KINS): "kins", len(COCO_IDS): "coco"}
_ADVICE = (
    "Say what they are with --set detector.classes=kins, =coco, =dataset (the dataset's, in the order of "
    "their ids) or '=[NAME, ...]' (in the order of the labels)."
)

_BEFORE_REGIONS = ("backbone.", "neck.", "rpn_head.")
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
# timm's RegNet. The keys of ResNets and of mmdet's RegNets only gain their prefix.
_TIMM: dict[str, Any] = {
    r"^stem\.(conv|bn)\.": r"\g<1>1.",
    r"^s(\d)\.b(\d+)\.": lambda block: f"layer{block[1]}.{int(block[2]) - 1}.",
    r"\.conv(\d)\.(conv|bn)\.": r".\2\1.",
    r"downsample\.conv\.": "downsample.0.",
    r"downsample\.bn\.": "downsample.1.",
    r"^": "backbone.",
}


class Foreign(NamedTuple):
    state: dict[str, Tensor]  # a mask head's keys stay as they were
    caffe: bool  # whether such a file follows `Detector.caffe`'s conventions
    source: str = ""

    def class_count(self) -> int:
        if CLASSIFIER + "bias" not in self.state:
            raise BadInput(
                f"{self.source} was not trained by amodalbench, and holds no whole detector in Detectron2's "
                f"or mmdet's keys. To train from a backbone, use --set detector.pretrained={self.source}"
            )
        return len(self.state[CLASSIFIER + "bias"]) - 1  # background comes last


def read_foreign(source: str) -> Foreign:
    return translate(*read_checkpoint(source))._replace(source=source)


def translate(state: dict[str, Tensor], config: str = "") -> Foreign:
    """Tell from its keys which codebase saved a state, and rename them to this detector's."""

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
        caffe, stem = bool(re.search(r"""style=['"]caffe['"]""", config)), "backbone.conv1.weight"
        if not caffe and "to_rgb=False" in config and stem in state:  # mmdet's RegNets take scaled BGR pixels
            state = state | {stem: state[stem].flip(1)}
        return Foreign(state, caffe)
    return Foreign(_renamed(state, _TIMM), caffe=False)


def follows_caffe(source: str | None) -> bool:
    """Say whether the starting weights follow Caffe's conventions. Nothing is downloaded to find out."""
    if file := local_file(source) if source else None:
        return read_cached(_follows_caffe, file)
    return str(source).endswith(".pkl")  # so that records are found without the file


def _follows_caffe(file: Path) -> bool:
    return read_foreign(str(file)).caffe


def _renamed(state: Mapping[str, Tensor], table: Mapping[str, Any]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in state.items():
        for pattern, ours in table.items():
            key = re.sub(pattern, ours, key)
        renamed[key] = value
    return renamed


def _from_msra(blobs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    # Detectron reads no convolution's bias either.
    read = {key: each for key, each in blobs.items() if key.endswith(("_w", "_bn_s", "_bn_b"))}
    state = _renamed(read, _MSRA)
    for key, scale in list(state.items()):
        if key.endswith(".norm.weight"):  # their statistics are folded into the scale and the bias
            state[key.removesuffix("weight") + "running_mean"] = torch.zeros_like(scale)
            state[key.removesuffix("weight") + "running_var"] = torch.ones_like(scale)
    return _renamed(state, _DETECTRON2)


def _from_torchvision(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = _renamed(state, _TORCHVISION)
    for key, value in renamed.items():
        # torchvision has a row for each of the ids 0 to 90, with background first; mmdet has it last.
        if key.startswith(CLASSIFIER) and len(value) == 91:
            renamed[key] = value[torch.tensor([*COCO_IDS, 0])]
        elif key.startswith(REGRESSOR) and len(value) == 4 * 91:
            renamed[key] = value.unflatten(0, (91, 4))[torch.tensor(COCO_IDS)].flatten(0, 1)
    return renamed


def load_start(detector: nn.Module, settings: Detector, category_ids: Sequence[Id]) -> None:
    """Load the weights that the settings name, all of them or none. The mask head never takes any."""
    source, keys = settings.weights, "Detectron2's, mmdet's or torchvision's keys"
    if settings.start_from == "detector" and settings.pretrained in (None, "default"):
        raise BadInput(
            "detector.pretrained: this run starts from a detector trained on COCO, and none is named. Give a "
            f"{settings.backbone} FPN Faster or Mask R-CNN in {keys} with "
            "--set detector.pretrained=FILE, or start from ImageNet with --set detector.start_from=backbone"
        )
    if source is None:
        return
    given = read_foreign(source).state
    whole = any(key.startswith("rpn_head.") for key in given)
    if settings.start_from == "detector" and not whole:
        raise BadInput(f"{source}: holds no whole detector in {keys}")

    parts: tuple[str, ...] = _BEFORE_REGIONS if whole else ("backbone.",)
    if whole and BOX_HEAD + "shared_fcs.0.weight" in detector.state_dict():  # a box tower starts afresh
        parts += (BOX_HEAD + "shared_fcs.",)
        # A detector that was trained on other classes than COCO's still gives everything else.
        if list(category_ids) == COCO_IDS and len(given.get(CLASSIFIER + "bias", ())) == len(COCO_IDS) + 1:
            parts += (CLASSIFIER, REGRESSOR)
    _load(detector, given, parts, f"{source} does not fit detector.backbone={settings.backbone}")


def load_whole(detector: nn.Module, head: MaskHead, given: Mapping[str, Tensor], source: str) -> None:
    """Fill every weight from `read_foreign`'s state. The head translates its own keys."""
    name, translated = head.info.name, head.convert_checkpoint(given)
    if head.state_dict().keys() - translated.keys():
        raise BadInput(
            f"{source} holds no mask head that {name} can read. "
            f"To train {name} from this detector, use --set detector.pretrained={source}"
        )
    state = {**given, **{f"roi_head.mask_head.{key}": translated[key] for key in head.state_dict()}}
    _load(detector, state, (*_BEFORE_REGIONS, "roi_head."), f"{source} does not fit these settings")


def _load(detector: nn.Module, given: Mapping[str, Tensor], parts: tuple[str, ...], misfit: str) -> None:
    own = detector.state_dict()
    wanted = {key for key in own if key.startswith(parts) and not key.endswith("num_batches_tracked")}
    for key in sorted(wanted):
        if key not in given:
            raise BadInput(f"{misfit}: it lacks {key}")
        if given[key].shape != own[key].shape:
            raise BadInput(f"{misfit}: {key} is {list(given[key].shape)}, not {list(own[key].shape)}")
    for key in given:
        # ResNet-101 holds every key of ResNet-50, in the same shape, and so does a deformable ResNet.
        # A box head with convolutions before its two layers also has this one's shapes.
        extra_box_layer = key.startswith("roi_heads.box_head.") and "roi_head." in parts
        if (key.startswith("backbone.layer") and key not in own) or extra_box_layer:
            raise BadInput(f"{misfit}: it also has {key}")
    detector.load_state_dict(own | {key: given[key] for key in wanted})


def implied_settings(file: Foreign) -> dict[str, Any]:
    """Return the dotted settings that the file needs. The user's settings override them."""
    implied: dict[str, Any] = {"caffe": file.caffe, "pretrained": None, "start_from": "backbone"}
    if file.class_count() == len(KINS):
        implied["max_long_side"] = 3000  # as on KINS, whatever the test file is called
    if "backbone.layer3.5.conv3.weight" in file.state and "backbone.layer1.2.conv3.weight" in file.state:
        implied["backbone"] = "resnet101" if "backbone.layer3.22.conv3.weight" in file.state else "resnet50"
    return {f"detector.{name}": value for name, value in implied.items()}


def stated_classes(stated: ClassNames | None, dataset: Classes | None, source: str) -> Classes:
    """Resolve `detector.classes`. `dataset` holds the test set's classes in id order, if there is one."""
    match stated:
        case None:
            raise BadInput(f"{source} stores no class names. {_ADVICE}")
        case "kins":
            return KINS
        case "coco":
            from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights as Weights

            return [(id_, Weights.COCO_V1.meta["categories"][id_]) for id_ in COCO_IDS]
        case "dataset":
            if dataset is None:
                raise BadInput("detector.classes=dataset needs a test set; here, list the names")
            return dataset
    return numbered(stated)


def numbered(names: Sequence[str]) -> Classes:
    if len(set(map(class_key, names))) < len(names):
        raise BadInput(f"a class is named twice in {list(names)}")
    return list(enumerate(names, 1))


def classes_of(count: int, stated: ClassNames | None, dataset: Classes | None, source: str) -> Classes:
    """Name the labels of a Detectron2 file, which orders them by category id and stores no names."""
    if stated is None and dataset is None:
        return numbered([f"class {number}" for number in range(1, count + 1)])
    classes = stated_classes(stated or _matching_classes(count, dataset or [], source), dataset, source)
    if len(classes) != count:
        raise BadInput(f"{source} has {count} classes, and detector.classes names {len(classes)}")
    return classes


def _matching_classes(count: int, dataset: Classes, source: str) -> ClassNames:
    names = [class_key(name) for _, name in dataset]
    if title := _PUBLISHED_BY_COUNT.get(count):
        published = [name for _, name in stated_classes(title, None, source)]
        # By name: KINS's 2020 files list one class more, and a user's copy may be renumbered.
        if set(published) <= set(names):
            return title
        if any(name in published and published.index(name) != label for label, name in enumerate(names)):
            raise BadInput(
                f"{source} has {count} classes and stores no names for them. They could be "
                f"{str(title).upper()}'s, some of which this dataset has in another order. {_ADVICE}"
            )
    if len(dataset) != count:
        raise BadInput(
            f"{source} has {count} classes and stores no names for them, and the dataset has {len(dataset)}. "
            + _ADVICE
        )
    return "dataset"
