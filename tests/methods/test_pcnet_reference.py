"""PCNet and ASBU compute what their authors' code does, and load its checkpoints."""

import json

import numpy as np
import pytest
import torch
from stand_in_weights import REFERENCE, stand_in_checkpoint

from amodalbench.masks import rle
from amodalbench.plugins import Crop, Patch, Scene, Track
from amodalbench.runs.resolve import resolve
from amodalbench_methods.asbu import ASBU
from amodalbench_methods.pcnet import PCNet

EXPECTED = np.load(REFERENCE / "pcnet_reference.npz")


@pytest.fixture(scope="module")
def state():
    return stand_in_checkpoint("pcnet_reference_keys.tsv")


def at_paper(method, dataset="", classes=1, **options):
    changes = {f"model.{name}": value for name, value in options.items()}
    return resolve(method, "completion", "paper", dataset, changes).build(list(range(classes))).method.eval()


def loaded(model, state):
    model.load_state_dict(model.convert_checkpoint(state))
    return model


@pytest.mark.parametrize("method", [PCNet, ASBU])
@torch.no_grad()
def test_the_network_and_the_loss_match_the_authors(state, method):
    model, outputs = loaded(at_paper(method), state), []
    model.unet.register_forward_hook(lambda module, given, output: outputs.append(output))
    visible, eraser = torch.tensor(EXPECTED["masks"]).float()[:, None].split(1, dim=2)
    target = torch.tensor(EXPECTED["target"]).float()[:, None]
    (loss,) = model.loss({"visible_mask": visible, "eraser": eraser}, {"visible": target}).values()
    np.testing.assert_allclose(outputs[0][..., ::2, ::2], EXPECTED["logits"], atol=1e-4, rtol=0)
    assert loss.item() == pytest.approx(EXPECTED[f"{method.info.name}_loss"], rel=1e-4)


def test_windows_match_the_authors():
    cropper = at_paper(PCNet).cropper
    windows = [cropper.window(Patch.of(mask > 0)) for mask in EXPECTED["scene_visible"]]
    assert [[x0, y0, x1 - x0, y1 - y0] for x0, y0, x1, y1 in windows] == EXPECTED["scene_windows"].tolist()


def test_weights_start_as_the_authors_do():
    torch.manual_seed(0)
    unet = at_paper(PCNet).unet
    convolution, norm, _ = unet.down[4][:3]
    assert convolution.weight.std().item() == pytest.approx(0.02 / np.sqrt(9 * 256), rel=0.01)
    assert (norm.weight - 1).std().item() == pytest.approx(0.02, rel=0.2)
    assert not unet.out.bias.any()


@pytest.mark.parametrize("method", [PCNet, ASBU])
@pytest.mark.parametrize(("dataset", "factor"), [("kins", 4), ("cocoa-cls", 1)])
def test_a_mask_is_multiplied_as_for_the_authors_weights(method, dataset, factor):
    track = Track(1, 96, 128, visible_mask=[EXPECTED["scene_visible"][0] > 0], category=2)
    assert at_paper(method, dataset, classes=7).seen(track).number == factor


@pytest.mark.parametrize("method", [PCNet, ASBU])
def test_the_authors_file_runs_once_its_class_numbers_are_known(cli, work, tmp_path, state, method):
    file, annotations = tmp_path / "KINS_pcnet_m.pth.tar", tmp_path / "scene.json"
    wrapped = {f"module.{key}": value for key, value in state.items()}
    saved = {"step": 32000, "state_dict": wrapped, "optimizer": {"state": {}, "param_groups": []}}
    torch.save(saved, file, _use_new_zipfile_serialization=False)
    visible, amodal = EXPECTED["scene_visible"][:2] > 0, EXPECTED["scene_amodal"][:2] > 0
    objects = [
        {
            "id": label,
            "image_id": 1,
            "category_id": label,
            "segmentation": rle.encode(amodal[label]),
            "visible_mask": rle.encode(visible[label]),
        }
        for label in (0, 1)
    ]
    images = [{"id": 1, "file_name": "1.png", "height": 96, "width": 128}]
    categories = [{"id": 0, "name": "car"}, {"id": 1, "name": "van"}]
    annotations.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    command = ["run", method.info.name, annotations, "--tier", "paper", "--weights", file]
    command += ["--set", "crop.size=32", "--json"]

    status, _, error = cli(*command)
    assert status == 2 and "model.class_numbers" in error
    status, _, error = cli(*command, "--set", "model.class_numbers=[4,7]")
    assert status == 0, error

    model = loaded(method(Crop(size=32), class_numbers=(4, 7), num_classes=2), state).eval()
    scene = Scene(1, [Track(1, 96, 128, visible_mask=[visible[label]], category=label) for label in (0, 1)])
    (predictions,) = work.glob("predictions/[!.]*.json")
    stored = json.loads(predictions.read_text())
    assert [each["segmentation"] for each in stored] == [
        mask.rle() for *_, mask in model.complete_scene(scene)
    ]
