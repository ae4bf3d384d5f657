"""A whole detector that another codebase trained: what its file implies, and what its labels mean."""

from collections.abc import Sequence
from typing import Any

from amodalbench.data.schema import Dataset, Id, class_key
from amodalbench.errors import BadInput
from amodalbench.tasks.detection.detector import ClassNames
from amodalbench.tasks.detection.foreign import CLASSIFIER, COCO_IDS, Foreign

Classes = list[tuple[Id, str]]  # id and name, by label

KINS: Classes = list(
    {1: "cyclist", 2: "pedestrian", 4: "car", 5: "tram", 6: "truck", 7: "van", 8: "misc"}.items()
)
_PUBLISHED_BY_COUNT: dict[int, ClassNames] = {len(KINS): "kins", len(COCO_IDS): "coco"}
_ADVICE = (
    "Say what they are with --set detector.classes=kins, =coco, =dataset (the dataset's, in the order of "
    "their ids) or '=[NAME, ...]' (in the order of the labels)."
)


def class_count(file: Foreign, source: str) -> int:
    if CLASSIFIER + "bias" not in file.state:
        raise BadInput(
            f"{source} was not trained by amodalbench, and holds no whole detector in Detectron2's or "
            f"mmdet's keys. To train from a backbone, use --set detector.pretrained={source}"
        )
    return len(file.state[CLASSIFIER + "bias"]) - 1  # background comes last


def implied_settings(file: Foreign, source: str) -> dict[str, Any]:
    """The `detector` settings for scoring the file. A user's own go on top."""
    implied: dict[str, Any] = {"caffe": file.caffe, "pretrained": None, "start_from": "backbone"}
    if class_count(file, source) == len(KINS):
        implied["max_long_side"] = 3000  # as on KINS, whatever the test file is called
    if "backbone.layer3.5.conv3.weight" in file.state and "backbone.layer1.2.conv3.weight" in file.state:
        implied["backbone"] = "resnet101" if "backbone.layer3.22.conv3.weight" in file.state else "resnet50"
    return implied


def in_id_order(dataset: Dataset) -> Classes:
    return [(id_, dataset.categories[id_]) for id_ in dataset.category_ids]


def stated_classes(stated: ClassNames | None, dataset: Classes | None, source: str) -> Classes:
    """`dataset` is the test set's classes in the order of their ids, if there is a test set."""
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
    """What the labels of a Detectron2 file mean. It numbers them by category id, and stores no names."""
    if stated is None and dataset is None:
        return numbered([f"class {number}" for number in range(1, count + 1)])
    classes = stated_classes(stated or _evident(count, dataset or [], source), dataset, source)
    if len(classes) != count:
        raise BadInput(f"{source} has {count} classes, and detector.classes names {len(classes)}")
    return classes


def _evident(count: int, dataset: Classes, source: str) -> ClassNames:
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
