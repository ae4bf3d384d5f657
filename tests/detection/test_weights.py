"""Pretrained weights load whole or not at all."""

import argparse
import pickle
import re
import runpy
import struct
from functools import partial
from pathlib import Path

import huggingface_hub
import mmdet
import numpy as np
import pytest
import torch
from detection_data import detector_of
from mmengine.logging import MessageHub
from safetensors.torch import save_file
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from amodalbench.errors import BadInput
from amodalbench.nn.pretrained import read_weights
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.foreign import COCO_IDS, read_foreign
from amodalbench.tasks.detection.model import DetectionModel
from amodalbench_methods.mask_rcnn import MaskRCNN


def build(settings, category_ids=(1, 2)):
    head = MaskRCNN(settings.channels, len(category_ids), width=8)
    return DetectionModel(head, settings, list(category_ids))


def randomised(module):
    state = module.state_dict()
    return {key: torch.rand_like(each) for key, each in state.items() if each.is_floating_point()}


def loaded(tmp_path, state, category_ids=(1, 2), **settings):
    torch.save(state, tmp_path / "start.pth")
    model = build(detector_of(pretrained=str(tmp_path / "start.pth"), **settings), category_ids)
    model.load_pretrained()
    return model


def test_files_are_recognised_by_content_and_unwrapped(tmp_path):
    state = {"module.conv.weight": torch.arange(3.0)}
    save_file(state, tmp_path / "a.pth")
    torch.save({"model": state, "epoch": 3}, tmp_path / "b.safetensors")
    torch.save({"state_dict": state}, tmp_path / "c", _use_new_zipfile_serialization=False)
    save_file(state, tmp_path / "model.safetensors")
    for path in [*tmp_path.iterdir(), tmp_path]:
        torch.testing.assert_close(read_weights(str(path)), {"conv.weight": torch.arange(3.0)})


def test_unusable_files_are_bad_input(tmp_path):
    torch.save({"model": {"w": torch.ones(1)}, "args": argparse.Namespace()}, tmp_path / "objects.pth")
    torch.save([1, 2], tmp_path / "list.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "list.pth").read_bytes()[:90])
    (tmp_path / "empty.pth").touch()
    for path in [*tmp_path.iterdir(), tmp_path, tmp_path / "absent", "weights/absent.pth"]:
        with pytest.raises(BadInput, match=re.escape(str(path))):
            read_weights(str(path))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_of_arrays_is_read(tmp_path, protocol):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    arrays = {"c": values, "fortran": np.asfortranarray(values), "big": values.astype(">f4")}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "a zoo"}, protocol))
    torch.testing.assert_close(
        read_weights(str(tmp_path / "a.pkl")), dict.fromkeys(arrays, torch.tensor(values))
    )


@pytest.mark.parametrize("save", [torch.save, lambda what, path: path.write_bytes(pickle.dumps(what))])
def test_no_code_runs_from_a_weights_file(tmp_path, save):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    save({"model": {"w": np.ones(1)}, "message_hub": Opens()}, tmp_path / "a.pkl")
    with pytest.raises(BadInput, match="never loaded"):
        read_weights(str(tmp_path / "a.pkl"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("style", ["pytorch", "caffe"])
def test_a_checkpoint_of_mmdets_runner_is_read_with_its_conventions(tmp_path, style):
    hub = MessageHub("saved")
    hub.update_scalar("train/loss", 0.5)
    hub.update_info("best_score", np.float64(0.3))
    given = randomised(build(detector_of()).detector)
    meta = {"cfg": f"model = dict(backbone=dict(style='{style}'))"}
    model = loaded(tmp_path, {"meta": meta, "state_dict": given, "message_hub": hub.state_dict()})
    assert torch.equal(model.detector.rpn_head.rpn_cls.weight, given["rpn_head.rpn_cls.weight"])
    assert read_foreign(str(tmp_path / "start.pth")).caffe == (style == "caffe")


def test_an_mmdet_detector_of_scaled_bgr_pixels_is_turned_to_rgb(tmp_path):
    given = randomised(build(detector_of()).detector)
    meta = {"cfg": "model = dict(data_preprocessor=dict(bgr_to_rgb=False), backbone=dict(style='pytorch'))"}
    stem, rgb = (
        loaded(tmp_path, {"meta": meta, "state_dict": given}).detector.backbone.conv1,
        torch.rand(3, 7, 7),
    )
    torch.testing.assert_close(
        (stem.weight * rgb).sum(), (given["backbone.conv1.weight"] * rgb.flip(0)).sum()
    )


class Python2(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings."""

    def save_bytes(self, content):
        self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)

    dispatch = pickle._Pickler.dispatch | {bytes: save_bytes}


@pytest.mark.slow
def test_msras_resnet50_loads_as_mmdets_own_converter_reads_it(tmp_path):
    model = build(Detector(pretrained=str(tmp_path / "R-50.pkl"), caffe=True, box_width=8))
    backbone, rng = model.detector.backbone, np.random.default_rng(0)
    blobs = {"fc1000_w": np.ones((2, 2), np.float32)}
    layers = {("conv1", "res_conv1_bn"): backbone.conv1}
    for stage in range(4):
        for number, block in enumerate(getattr(backbone, f"layer{stage + 1}")):
            branches = {"2a": block.conv1, "2b": block.conv2, "2c": block.conv3}
            for branch, conv in (branches | ({"1": block.downsample[0]} if block.downsample else {})).items():
                name = f"res{stage + 2}_{number}_branch{branch}"
                layers[name, f"{name}_bn"] = conv
    for (name, norm), conv in layers.items():
        blobs[f"{name}_w"] = rng.random(conv.weight.shape, np.float32)
        for each in (f"{name}_b", f"{norm}_s", f"{norm}_b"):
            blobs[each] = rng.random(conv.out_channels, np.float32)
    with (tmp_path / "R-50.pkl").open("wb") as file:
        Python2(file, 2).dump(blobs)
    converter = Path(mmdet.__file__).with_name(".mim") / "tools/model_converters/detectron2pytorch.py"
    runpy.run_path(str(converter))["convert"](tmp_path / "R-50.pkl", tmp_path / "converted.pth", 50)

    model.load_pretrained()
    expected = read_weights(str(tmp_path / "converted.pth"))
    for key, value in backbone.state_dict().items():
        assert "num_batches" in key or torch.equal(value, expected[key]), key


def test_an_unreachable_hub_is_never_a_random_start(monkeypatch):
    def offline(name, file, revision):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with torch.device("meta"):
        model = build(Detector(backbone="resnet101"))
    with pytest.raises(BadInput, match=r"timm/resnet101\.tv_in1k: can't get"):
        model.load_pretrained()


def test_offline_the_cache_may_hold_only_the_older_file(tmp_path, monkeypatch):
    revision = "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"  # the pinned one: this cache has no `main`
    (folder := tmp_path / "models--timm--resnet50.tv_in1k" / "snapshots" / revision).mkdir(parents=True)
    torch.save({"conv1.weight": torch.ones(1)}, folder / "pytorch_model.bin")
    offline = partial(huggingface_hub.hf_hub_download, cache_dir=tmp_path, local_files_only=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert list(read_weights("timm/resnet50.tv_in1k")) == ["conv1.weight"]


def test_a_pretrained_backbone_loads_and_keeps_its_statistics(tmp_path):
    state = randomised(build(detector_of()).detector.backbone)
    backbone = loaded(tmp_path, state | {"fc.weight": torch.ones(1)}).train().detector.backbone
    backbone(torch.rand(2, 3, 32, 32))
    assert all(torch.equal(backbone.state_dict()[key], value) for key, value in state.items())
    trained = {key for key, each in backbone.named_parameters() if each.requires_grad}
    assert trained == {key for key in state if state[key].dim() == 4 and key.startswith(("layer2", "layer3"))}


def test_timms_regnet_names_are_translated(tmp_path):
    ours = randomised(build(detector_of(backbone="regnet-small")).detector.backbone)
    modules = {"conv1": "stem.conv", "bn1": "stem.bn"}
    for stage in range(1, 4):
        for block in range(3):
            here, there = f"layer{stage}.{block}", f"s{stage}.b{block + 1}"
            for number, kind in enumerate(("conv", "bn")):
                modules[f"{here}.downsample.{number}"] = f"{there}.downsample.{kind}"
                modules |= {f"{here}.{kind}{n}": f"{there}.conv{n}.{kind}" for n in (1, 2, 3)}
    theirs = {f"{modules[key.rpartition('.')[0]]}.{key.rpartition('.')[2]}": ours[key] for key in ours}
    state = loaded(tmp_path, theirs, backbone="regnet-small").detector.backbone.state_dict()
    assert all(torch.equal(state[key], value) for key, value in ours.items())


@pytest.mark.parametrize(
    ("given", "asked", "message"),
    [("resnet-small", "resnet-small-deep", "it lacks"), ("resnet-small-deep", "resnet-small", "it also has")],
)
def test_another_backbones_weights_are_refused(tmp_path, given, asked, message):
    with pytest.raises(
        BadInput, match=f"does not fit detector.backbone={asked}: {message} backbone.layer2.1"
    ):
        loaded(tmp_path, build(detector_of(backbone=given)).detector.backbone.state_dict(), backbone=asked)


def test_a_run_that_starts_from_a_detector_insists_on_one(tmp_path):
    with pytest.raises(BadInput, match=r"--set detector\.pretrained=FILE"):
        build(detector_of(start_from="detector")).load_pretrained()
    with pytest.raises(BadInput, match="no whole detector"):
        loaded(tmp_path, build(detector_of()).detector.backbone.state_dict(), start_from="detector")


@pytest.mark.parametrize("category_ids", [COCO_IDS, list(range(1, 81))], ids=["coco", "other"])
def test_an_mmdet_detector_gives_its_predictors_only_to_cocos_classes(tmp_path, category_ids):
    given = randomised(build(detector_of(), COCO_IDS).detector)
    state = loaded(tmp_path, {"state_dict": given}, category_ids, start_from="detector").detector.state_dict()
    fresh = ("mask_head",) if category_ids == COCO_IDS else ("mask_head", "fc_cls", "fc_reg")
    for key, value in given.items():
        assert torch.equal(state[key], value) != any(part in key for part in fresh), key


@pytest.mark.slow
def test_a_torchvision_detector_computes_the_same_here(tmp_path):
    torch.manual_seed(0)
    theirs = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()
    torch.save(theirs.state_dict(), tmp_path / "coco.pth")
    model = build(Detector(pretrained=str(tmp_path / "coco.pth"), start_from="detector"), COCO_IDS).eval()
    model.load_pretrained()
    ours, pixels, regions = model.detector, torch.rand(1, 3, 64, 64), torch.rand(2, 256, 7, 7)
    with torch.no_grad():
        pyramid = list(theirs.backbone(pixels).values())
        torch.testing.assert_close(ours.extract_feat(pixels), pyramid)
        torch.testing.assert_close(ours.rpn_head(pyramid), theirs.rpn.head(pyramid))
        logits, deltas = theirs.roi_heads.box_predictor(theirs.roi_heads.box_head(regions))
        expected = logits[:, [*COCO_IDS, 0]], deltas.view(2, 91, 4)[:, COCO_IDS].flatten(1)
        torch.testing.assert_close(ours.roi_head.bbox_head(regions), expected)


@pytest.mark.slow
def test_resnet50_loads_from_the_hub():
    try:
        published = read_weights("timm/resnet50.tv_in1k")
    except BadInput as error:
        if "can't get" not in str(error):
            raise
        pytest.skip(str(error))
    model = build(Detector())
    model.load_pretrained()
    state = model.detector.backbone.state_dict()
    assert all(torch.equal(state[key], published[key]) for key in state if "num_batches" not in key)
