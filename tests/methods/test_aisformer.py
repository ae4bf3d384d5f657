import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from mask_heads import build, reached, regions
from reference import weights

from amodalbench.errors import BadInput
from amodalbench_methods.aisformer import AISFormer, load_released_head

REFERENCE = Path(weights.__file__).parent


@pytest.fixture(scope="module")
def released():
    with (REFERENCE / "aisformer_head_keys.tsv").open() as file:
        shapes = {row["key"]: row["shape"].split("x") for row in csv.DictReader(file, delimiter="\t")}
    return {
        key: torch.from_numpy(weights.weight(key, list(map(int, shape)))) for key, shape in shapes.items()
    }


def test_the_head_computes_the_authors_function(released):
    head = load_released_head(released)
    with torch.no_grad():
        logits = head(torch.from_numpy(weights.aisformer_rois()))
    expected = np.load(REFERENCE / "aisformer_head.npz")
    assert not head.training
    assert set(logits) == {"amodal", "visible", "occluder", "invisible"}
    for name, values in logits.items():
        np.testing.assert_allclose(values.numpy(), expected[name], rtol=0, atol=1e-3)


def test_a_whole_detector_checkpoint_gives_the_same_head(released):
    whole = {f"roi_heads.mask_head.mask_head_model.{key}": tensor for key, tensor in released.items()}
    head = load_released_head(whole | {"backbone.fpn_lateral2.weight": torch.zeros(1)})
    torch.testing.assert_close(head.state_dict(), load_released_head(released).state_dict())
    own = head.state_dict()
    assert head.convert_checkpoint(own) is own


def test_fewer_queries_take_their_own_rows_of_the_released_weights(released):
    head = AISFormer(256, 14, queries=("amodal", "occluder")).eval()
    head.load_state_dict(head.convert_checkpoint(released))
    with torch.no_grad():
        logits = head(torch.from_numpy(weights.aisformer_rois()[:1]))
    for name in ("amodal", "occluder"):
        np.testing.assert_allclose(
            logits[name], np.load(REFERENCE / "aisformer_head.npz")[name][:1], atol=1e-3
        )


def test_weights_that_do_not_fit_are_named(released):
    with pytest.raises(BadInput, match=r"no tensor norm_rois\.bias"):
        load_released_head({key: tensor for key, tensor in released.items() if key != "norm_rois.bias"})
    with pytest.raises(BadInput, match=r"has shape .* --tier paper"):
        build("aisformer").convert_checkpoint(released)
    with pytest.raises(BadInput, match=r"model\.variant"):
        AISFormer(256, 14, convs=2).convert_checkpoint(released)


@pytest.mark.parametrize(
    "queries",
    [
        ["amodal"],
        ["amodal", "occluder"],
        ["amodal", "visible"],
        ["amodal", "visible", "invisible"],
        ["amodal", "occluder", "visible"],
        ["amodal", "occluder", "visible", "invisible"],
    ],
    ids="+".join,
)
def test_each_query_brings_its_own_parameters_output_and_loss(queries):
    def size(head):
        return sum(parameter.numel() for parameter in head.parameters())

    head, dim = build("aisformer", queries=queries, dim=8), 8
    extra = {"amodal": 0, "occluder": dim, "visible": dim, "invisible": 3 * dim * dim + 2 * dim}
    assert size(head) - size(build("aisformer", queries=["amodal"], dim=8)) == sum(map(extra.get, queries))
    features, labels, targets = regions()
    losses = head.loss(features, labels, {name: targets[name] for name in queries})
    assert set(losses) == set(head(features)) == set(head.targets) == set(queries)
    for name, loss in losses.items():
        weight = 1 if name in ("amodal", "visible") else 0.25
        assert loss.item() == pytest.approx(weight * np.log(2), rel=0.02)  # logits start near 0
        assert ("invisible_mlp" in reached(head, loss)) == (name == "invisible")
        moved = {query for query, row in zip(head.learned, head.queries.grad, strict=True) if row.any()}
        assert moved == ({"amodal", "visible"} if name == "invisible" else {name})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": ["visible"]}, "must include amodal"),
        ({"queries": ["amodal", "invisible"]}, "needs visible"),
        ({"dim": 9, "heads": 1}, "must be even"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        build("aisformer", **options)


def test_aistron_is_deeper_and_weighs_every_mask_and_region_alike():
    head = build("aisformer", variant="aistron")
    kernels = [module.kernel_size[0] for module in head.modules() if hasattr(module, "kernel_size")]
    assert kernels == [3] * 8 + [2, 1] + [3] * 8 + [1]
    features, labels, targets = regions()
    losses = head.loss(features, labels, targets | {"occluder": 0 * targets["occluder"]})
    assert [loss.item() for loss in losses.values()] == pytest.approx([np.log(2)] * 4, rel=0.02)


def test_attention_maps_are_those_that_the_masks_use(monkeypatch):
    head, features = build("aisformer", fused=False).eval(), regions()[0]
    maps = head.attention_maps(features)
    attention, used = head.decoder.multihead_attn, []
    monkeypatch.setattr(
        attention, "weights", lambda *given, real=attention.weights: used.append(real(*given)) or used[-1]
    )
    head(features)
    assert list(maps) == ["visible", "occluder", "amodal"]
    torch.testing.assert_close(torch.stack(list(maps.values()), 1), used[0].mean(1).view(6, 3, 8, 8))
    assert head.attention_maps(features[:0])["amodal"].shape == (0, 8, 8)


def test_fused_attention_changes_nothing():
    fused, unfused = (build("aisformer", fused=fused)(regions()[0]) for fused in (True, False))
    torch.testing.assert_close(fused, unfused, rtol=1e-3, atol=1e-7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_cuda_mixed_precision(released, dtype):
    head, features = load_released_head(released).cuda(), torch.from_numpy(weights.aisformer_rois()).cuda()
    with torch.autocast("cuda", dtype):
        logits = head(features)["amodal"]
        assert head(features[:0])["amodal"].shape == (0, 28, 28)
    logits.mean().backward()
    expected = torch.from_numpy(np.load(REFERENCE / "aisformer_head.npz")["amodal"])
    assert (logits.cpu() - expected).norm() < 0.05 * expected.norm()
    assert all(p.grad.isfinite().all() for p in head.parameters() if p.grad is not None)
