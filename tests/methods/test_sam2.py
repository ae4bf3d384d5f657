"""What the conformance checks don't cover of `sam2` and `sam2-amodal`."""

import sys

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from amodalbench import catalog, scoring
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.nn import sam
from amodalbench.plugins import Crop, Track
from amodalbench.runs.measure import run
from amodalbench.runs.plan import make_plan
from amodalbench.runs.resolve import resolve
from amodalbench.runs.weights import load_model
from amodalbench.store.request import Request
from amodalbench_methods.sam2.amodal import Sam2Amodal, cut_windows
from amodalbench_methods.sam2.released import Sam2

CROP = Crop(size=32)


def tabletop():
    return catalog.load(catalog.Source.parse("tabletop", "val", "smoke"))


def predictions(method, settings, dataset):
    adapter = resolve(method, "completion", "smoke", "", settings)
    model, items = adapter.test(load_model(adapter, None, dataset)[0].eval(), dataset, dataset.labels)
    return [each for number in range(len(items)) for each in model.start(items[number])()]


def tiny(method, seed=0, **options):
    torch.manual_seed(seed)
    network = method(size=32, tiny=True, **options)
    network.load_pretrained()
    return network.eval()


def test_random_weights_do_not_depend_on_torchs_seed():
    torch.testing.assert_close(tiny(Sam2, 0).state_dict(), tiny(Sam2, 1).state_dict(), rtol=0, atol=0)


@torch.no_grad()
def test_encoding_then_decoding_is_the_librarys_own_pass():
    network, rgb = tiny(Sam2), np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
    boxes = torch.tensor([[[2.0, 3, 20, 30], [10, 8, 31, 16]]])
    features = {name: each[None] for name, each in network.encode_frame(rgb).items()}
    whole = network.sam(sam.pixel_values(rgb, 32)[None], input_boxes=boxes, multimask_output=False)
    torch.testing.assert_close(network.decode(features, boxes), whole.pred_masks[:, :, 0])


def test_features_line_up_with_the_crop_of_the_mask():
    network, mask = tiny(Sam2Amodal, crop=CROP), np.zeros((64, 128), bool)
    mask[0:16, 80:112] = True  # its window reaches above the frame
    track = Track(1, 64, 128, visible_box=[(80, 0, 112, 16)], visible_mask=[mask])
    clip = network.prepare(track, network.windows(track), CROP)
    stretched = torch.from_numpy(mask[:, ::2].copy())[None, None]
    cut = cut_windows(stretched, torch.from_numpy(clip["window"]), 32)[0, 0]
    assert clip["visible_box"].tolist() == [[8, 12, 24, 20]]
    assert np.array_equal(cut > 0.75, clip["visible_mask"][0, 0] > 0)


@pytest.mark.parametrize("mask_prompt", [True, False])
def test_stored_weights_are_the_tuned_ones(mask_prompt):
    settings = {"model.mask_prompt": mask_prompt}
    request = Request(method="sam2-amodal", test="tabletop", tier="smoke", overrides=settings)
    run(request)
    plan = make_plan(request)
    stored = {name.removeprefix("method."): it for name, it in load_file(plan.trainings[0].path).items()}
    start = tiny(Sam2Amodal, crop=CROP).state_dict()
    # A key's bias shifts all of a query's scores alike, so it has no gradient.
    assert {name for name in stored if stored[name].equal(start[name]) and "k_proj.bias" not in name} == set()
    assert not any("vision_encoder" in name for name in stored)
    assert (
        any("mask_embed" in name for name in stored) == ("visible_mask" in plan.about.inputs) == mask_prompt
    )


def test_a_given_visible_mask_is_kept_whole():
    dataset = tabletop()
    visible = {each.id: rle.decode(each.visible) for each in dataset.instances}

    def all_kept(mask_prompt):
        found = predictions(Sam2Amodal, {"model.mask_prompt": mask_prompt}, dataset)
        return all(rle.decode(each["segmentation"])[visible[each["annotation_id"]]].all() for each in found)

    assert all_kept(True) and not all_kept(False)


@pytest.mark.parametrize("setting", [{"model.size": 100}, {"crop.size": 48}, {"model.margin": 0.5}])
def test_impossible_sizes_are_refused(setting):
    with pytest.raises(BadInput, match="must be"):
        resolve(Sam2Amodal, "completion", "smoke", "", setting).build([0])


@pytest.mark.parametrize("name", ["sam2", "sam2-amodal"])
def test_without_transformers_it_is_listed_and_says_what_to_install(name, cli, work, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, out, _ = cli("list", "methods")
    assert status == 0 and name in out and "BROKEN" not in out
    status, _, error = cli("run", name, "tabletop", "--tier", "smoke")
    assert status != 0 and "amodalbench[sam]" in error


def test_a_failed_download_says_what_to_do(cli, work, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(sam, "_weights_file", sam._weights_file.__wrapped__)
    status, _, error = cli("run", "sam2", "tabletop", "--tier", "smoke", "--set", "model.tiny=false")
    assert status != 0 and "can't download SAM 2.1" in error


@pytest.mark.slow
def test_the_released_weights_find_the_visible_masks():
    dataset = tabletop()
    found = predictions(Sam2, {"model.tiny": False, "model.size": 224}, dataset)
    assert scoring.evaluate(dataset, found, task="completion").metrics["mIoU_full"] > 55
