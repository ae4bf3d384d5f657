"""Load someone else's weights into a detector: part of it to start training from, or all of it to score."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from amodalbench.data.schema import Id
from amodalbench.errors import BadInput
from amodalbench.plugins.head import MaskHead
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.foreign import BOX_HEAD, CLASSIFIER, COCO_IDS, REGRESSOR, read_foreign

_BEFORE_REGIONS = ("backbone.", "neck.", "rpn_head.")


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
