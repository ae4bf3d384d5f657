"""The authors' whole detector, in Detectron2's keys: its outputs, its classes, and training from it."""

import json
import pickle

import numpy as np
import pytest
import torch
from detection_data import REFERENCE, SEED, authors_state, detector_of
from PIL import Image
from reference import weights

from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.runs.resolve import resolve
from amodalbench.tasks.detection.foreign import COCO_IDS, KINS, classes_of, load_whole, read_foreign
from amodalbench.tasks.detection.model import DetectionModel
from amodalbench_methods.aisformer import AISFormer
from amodalbench_methods.mask_rcnn import MaskRCNN

AS_REFERENCE = (
    "--tier",
    "paper",
    "--set",
    "detector.test_short_side=200",
    "--set",
    "detector.max_detections=20",
)


@pytest.fixture(scope="module")
def arrays():
    return authors_state()


@pytest.fixture(scope="module")
def checkpoint(arrays, tmp_path_factory):
    """As their trainer saves it."""
    path = tmp_path_factory.mktemp("released") / "model_final.pth"
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], momentum=0.9)
    state = {key: torch.from_numpy(each) for key, each in arrays.items()}
    scheduler = {"milestones": (30000, 40000), "base_lrs": [0.0025], "last_epoch": 48000}
    torch.save(
        {"model": state, "optimizer": optimizer.state_dict(), "scheduler": scheduler, "iteration": 9}, path
    )
    return path


@pytest.fixture(scope="module")
def expected():
    return np.load(REFERENCE / "aisformer_detector.npz")


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(weights.detector_image(SEED)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def assert_matches(found, expected, id_of_label):
    assert [each["category_id"] for each in found] == [id_of_label[label] for label in expected["labels"]]
    np.testing.assert_allclose([each["score"] for each in found], expected["scores"], atol=1e-4, rtol=0)
    for name, field in (("amodal", "segmentation"), ("visible", "visible_segmentation")):
        for each, theirs in zip(found, expected[name], strict=True):
            ours = rle.decode(each[field])
            assert (ours & theirs).sum() >= 0.99 * (ours | theirs).sum()
    assert expected["amodal"].any()


@pytest.mark.slow
def test_run_scores_the_authors_checkpoint_as_their_code_predicts(checkpoint, expected, photo, cli, work):
    ids = [30 - label for label in range(len(KINS))]  # KINS's classes, numbered backwards
    objects = [
        (ids[label], rle.encode(mask))
        for label, mask in zip(expected["labels"], expected["amodal"], strict=True)
        if mask.any()
    ]
    truth = {
        "images": [{"id": 1, "file_name": photo.name, "height": 150, "width": 250}],
        "categories": [{"id": id_, "name": name} for id_, (_, name) in zip(ids, KINS, strict=True)],
        "annotations": [
            {"id": number, "image_id": 1, "category_id": id_, "segmentation": mask, "inmodal_seg": mask}
            for number, (id_, mask) in enumerate(objects, 1)
        ],
    }
    (path := photo.with_name("truth.json")).write_text(json.dumps(truth))
    status, _, error = cli("run", "aisformer", path, "--weights", checkpoint, *AS_REFERENCE)
    assert status == 0, error
    (predictions,), (record,) = work.glob("predictions/*.json"), work.glob("records/*.json")
    assert_matches(json.loads(predictions.read_text()), expected, ids)
    assert json.loads(record.read_text())["scores"]["metrics"]["AP"] > 90


@pytest.mark.slow
def test_predict_takes_the_authors_checkpoint(checkpoint, expected, photo, cli, tmp_path):
    words = (
        "--weights",
        checkpoint,
        *AS_REFERENCE,
        "--set",
        "detector.classes=kins",
        "--out",
        tmp_path / "out",
    )
    status, _, error = cli("predict", "aisformer", photo, *words)
    assert status == 0, error
    found = json.loads((tmp_path / "out" / "predictions.json").read_text())
    assert_matches(found, expected, [id_ for id_, _ in KINS])


@pytest.mark.slow
def test_training_starts_from_a_detectron2_pickle_with_its_conventions(arrays, tmp_path):
    (path := tmp_path / "zoo.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "a zoo"}, 4))
    adapter = resolve(MaskRCNN, "detection", "paper", "cocoa-cls", {"detector.pretrained": str(path)})
    assert adapter.settings.detector.caffe is True
    model = adapter.build(COCO_IDS)
    model.load_pretrained()
    assert model.detector.backbone.layer2[0].conv1.stride == (2, 2)
    loaded = model.detector.roi_head.bbox_head.shared_fcs[1].weight
    assert np.array_equal(loaded.detach(), arrays["roi_heads.box_head.fc2.weight"])


@pytest.mark.slow
def test_a_checkpoint_that_would_compute_something_else_is_refused(checkpoint):
    state = read_foreign(str(checkpoint)).state
    with torch.device("meta"):
        ours = resolve(AISFormer, "detection", "paper", "kins", {}).build(list(range(7)))
        other = DetectionModel(MaskRCNN(16, 7, width=8), detector_of(), list(range(7)))
    with pytest.raises(BadInput, match=r"it also has roi_heads\.box_head\.conv1"):
        load_whole(
            ours.detector, ours.head, state | {"roi_heads.box_head.conv1.weight": torch.ones(1)}, "file"
        )
    with pytest.raises(BadInput, match="no mask head that mask-rcnn can read"):
        load_whole(other.detector, other.head, state, "file")


def test_the_conventions_follow_the_start_file_unless_they_are_set(tmp_path):
    (tmp_path / "msra").write_bytes(pickle.dumps({"res_conv1_bn_s": np.ones(1, np.float32)}))
    torch.save({"conv1.weight": torch.ones(1)}, tmp_path / "torchvision.pkl")

    def caffe(file, **more):
        changes = {"detector.pretrained": str(tmp_path / file), **more}
        return resolve(MaskRCNN, "detection", "paper", "kins", changes).settings.detector.caffe

    assert (caffe("msra"), caffe("torchvision.pkl")) == (True, False)
    assert caffe("msra", **{"detector.caffe": False}) is False


def named(*names):
    return list(enumerate(names, 10))


KINS_NAMES = [name for _, name in KINS]


@pytest.mark.parametrize(
    ("count", "stated", "dataset", "names"),
    [
        (7, None, named(*reversed(KINS_NAMES)), KINS_NAMES),
        (7, None, named("Cyclist", "pedestrian", "rider", *KINS_NAMES[2:]), KINS_NAMES),
        (7, None, named(*"abcdefg"), list("abcdefg")),
        (2, None, named("b", "a"), ["b", "a"]),
        (2, None, None, ["class 1", "class 2"]),
        (2, ("a", "b"), named("b", "a", "c"), ["a", "b"]),
        (7, "kins", named("car"), KINS_NAMES),
        (7, "dataset", named(*reversed(KINS_NAMES)), KINS_NAMES[::-1]),
    ],
)
def test_labels_get_their_classes(count, stated, dataset, names):
    assert [name for _, name in classes_of(count, stated, dataset, "file")] == names


def test_cocos_classes_are_known_by_name():
    coco = classes_of(80, "coco", None, "file")
    assert (coco[0], coco[11], coco[-1]) == ((1, "person"), (13, "stop sign"), (90, "toothbrush"))
    assert classes_of(80, None, named(*sorted(name for _, name in coco)), "file") == coco


@pytest.mark.parametrize(
    ("count", "stated", "dataset", "message"),
    [
        (7, None, named("car", *"abcdef"), "could be KINS's"),
        (7, None, named("car", "van"), "could be KINS's"),
        (60, None, KINS, "the dataset has 7"),
        (60, "kins", KINS, "detector.classes names 7"),
        (2, ("a", "A"), None, "named twice"),
        (2, "dataset", None, "needs a test set"),
    ],
)
def test_labels_in_doubt_are_refused(count, stated, dataset, message):
    with pytest.raises(BadInput, match=message):
        classes_of(count, stated, dataset, "file")


def test_classes_are_refused_where_the_weights_name_their_own(cli):
    status, _, error = cli(
        "run", "aisformer", "tabletop", "--tier", "smoke", "--set", "detector.classes=kins"
    )
    assert status == 2 and "never reads detector.classes" in error
