"""What sets each convolutional head apart."""

import math
from copy import deepcopy

import cv2
import pytest
import torch
from mask_heads import CHANNELS, build, ellipses, iou, reached, regions, with_prior
from safetensors.torch import load_file
from torch.nn import functional as F
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from amodalbench.errors import BadInput
from amodalbench.nn.heads import occluder_weights, region_losses
from amodalbench_methods.bcnet import NonLocal, boundary
from amodalbench_methods.vq_vae import as_channels
from amodalbench_methods.vrsp_net.head import build_classifier, mismatch
from amodalbench_methods.vrsp_net.prior import ShapeMemory


def test_mask_rcnn_trains_only_the_predictors_of_the_classes_present():
    head = build("mask-rcnn")
    features, _, targets = regions(2)
    head.loss(features, torch.tensor([2, 0]), targets)["amodal"].backward()
    assert head.amodal.predictor.weight.grad.any(1).tolist() == [True, False, True]


@pytest.mark.parametrize("present", [[0, 1, 0, 0, 1], [1, 1, 1, 1, 1], [0, 0, 0, 0, 1]])
def test_occluder_weights_equal_the_authors_sampling(present):
    torch.manual_seed(0)
    logits, truth = torch.randn(5, 4, 4), torch.eye(4) * torch.tensor(present)[:, None, None]
    chosen = [index for index in range(5) if present[index]] + list(range(sum(present)))
    weighted = (occluder_weights(truth) * region_losses(logits, truth)).sum()
    torch.testing.assert_close(weighted, cross_entropy(logits[chosen], truth[chosen]))


def test_no_occluder_means_no_occluder_loss():
    assert occluder_weights(torch.zeros(3, 4, 4)).tolist() == [0, 0, 0]


@pytest.mark.parametrize(("visible", "invisible"), [(5.0, -3.0), (-5.0, 2.0)])
def test_orcnn_subtracts_only_positive_visible_logits(visible, invisible):
    head = build("orcnn")
    for branch, logit in ((head.amodal, 2.0), (head.visible, visible)):
        branch.predictor.weight.data.zero_()
        branch.predictor.bias.data.fill_(logit)
    assert head(*regions()[:2])["invisible"].unique().tolist() == [invisible]


def test_asn_masks_read_both_towers():
    head = build("asn")
    losses = head.loss(*regions())
    assert reached(head, losses["amodal"]) == {"amodal", "box_tower", "occlusion_tower"}
    assert reached(head, losses["visible"]) == {"visible", "box_tower", "occlusion_tower"}
    assert reached(head, losses["occlusion"]) == {"occlusion", "occlusion_tower"}
    assert head.box_tower(torch.randn(5, CHANNELS, 2, 2)).shape == (5, head.box_tower.out_features)


def test_asn_weighs_occluded_regions_eight_times():
    head = build("asn")
    head.occlusion.weight.data.zero_()
    head.occlusion.bias.data = torch.tensor([0.75, 0.25]).log()
    features, labels, targets = regions(2)
    targets["invisible"] = torch.stack([torch.zeros(8, 8), torch.eye(8)])
    expected = -(math.log(0.75) + 8 * math.log(0.25)) / 9
    assert head.loss(features, labels, targets)["occlusion"].item() == pytest.approx(expected)


def test_bcnet_boundary_straddles_the_edge_of_the_mask_but_not_of_the_box():
    mask = torch.zeros(1, 6, 6)
    mask[:, :, :3] = 1
    assert boundary(mask)[0].tolist() == [[0, 0, 1, 1, 0, 0]] * 6


def test_bcnet_boundary_is_the_morphological_gradient_by_a_cross():
    mask = (torch.rand(9, 9, generator=torch.Generator().manual_seed(0)) > 0.2).float()
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    assert (
        boundary(mask[None])[0].tolist() == cv2.morphologyEx(mask.numpy(), cv2.MORPH_GRADIENT, cross).tolist()
    )


def test_layers_start_with_the_authors_deviations():
    torch.manual_seed(0)
    attention, classifier = NonLocal(256), build_classifier(4096, 256, 7)
    layers = attention.query_key_value, attention.output, classifier[1], classifier[3], classifier[5]
    expected = [0.0884, 0.0884, 1 / 64, 1 / 16, 0.01]
    assert [each.weight.std().item() for each in layers] == pytest.approx(expected, rel=0.05)


def test_bcnet_non_local_block_is_softmax_attention_over_pixels():
    torch.manual_seed(0)
    block, features = NonLocal(4).eval(), torch.randn(2, 4, 3, 5)
    query, key, value = (weight @ features.flatten(2) for weight in block.query_key_value.weight.chunk(3))
    related = block.output.weight @ value @ (query.mT @ key / 2).softmax(2).mT
    torch.testing.assert_close(block(features), features + block.norm(related.view(2, 4, 3, 5)))


def test_bcnet_scores_each_layer_against_its_own_masks():
    head = build("bcnet")
    features, labels, targets = regions()
    logits, losses = head(features, labels), head.loss(features, labels, targets)
    expected = cross_entropy(logits["amodal_boundary"], boundary(targets["amodal"]))
    torch.testing.assert_close(losses["amodal_boundary"], expected)
    assert losses["occluder"].item() == pytest.approx(0.25 * math.log(2), rel=0.02)  # logits start near 0
    assert reached(head, losses["amodal"]) == {"amodal", "occluder"}
    assert reached(head, losses["occluder"] + losses["occluder_boundary"]) == {"occluder"}


def test_apsnet_passes_features_from_head_to_head():
    head = build("apsnet", "mini")
    losses = head.loss(*regions())
    expected = set()
    for name in ("occluder", "first_visible"):
        assert reached(head, losses[name]) == {name}
        expected.add(name)
    for name, new in (("invisible", []), ("amodal", ["bottleneck"]), ("visible", [])):
        expected |= {name, *new}
        assert reached(head, losses[name]) == expected


@pytest.fixture(scope="module")
def shapes():
    return ellipses(64, 8, 0.5, torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def vrsp(shapes):
    """Class 0 has many masks, class 1 one, and class 2 none. The weights make masks that are not empty."""
    labels = (torch.arange(64) == 0).long()
    head = with_prior(build("vrsp-net", codes=32, neighbours=10), shapes, labels, steps=120)
    for branch in (head.amodal, head.visible):
        torch.nn.init.normal_(branch.predictor.weight)
        branch.predictor.bias.data.fill_(0.5)
    return head


def test_vrsp_codebook_serves_classes_with_many_few_and_no_masks(vrsp, shapes):
    assert vrsp.prior.sizes.tolist() == [32, 8, 32]
    found = vrsp.prior.nearest(shapes[:1].expand(3, -1, -1), torch.arange(3), 10)
    assert all(iou(nearest - 0.5, shapes[0]) > 0.5 for nearest in found[:, 0])
    torch.testing.assert_close(found[1, 0], vrsp.prior.decode(vrsp.prior.encode(shapes[:1]))[0])
    torch.testing.assert_close(found[1, 8:], found[1, :2])


def test_vrsp_codebook_holds_cluster_means_of_turned_masks():
    torch.manual_seed(0)
    prior, corner = ShapeMemory(8, 1, 4, 2, codes=1), torch.zeros(1, 8, 8)
    corner[:, :3, :3] = 1
    prior.finish(corner, torch.zeros(1, dtype=torch.long))
    turned = torch.cat([corner.rot90(turns, (1, 2)) for turns in range(4)])
    torch.testing.assert_close(prior.codebook[0, 0], prior.encode(turned).mean(0).detach())


def released_autoencoder(path, depth):
    """Save stand-in weights under the names and shapes of the authors' files."""
    torch.manual_seed(0)
    layers = {"outconv.0": (8, 1)}
    for level in range(1, depth + 1):
        layers |= {f"mask_fcn_enc{level}": (1 if level == 1 else 8, 8), f"mask_fcn_dec{level}.1": (8, 8)}
    state = {}
    for name, (inputs, outputs) in layers.items():
        state |= {
            f"{name}.weight": torch.randn(outputs, inputs, 3, 3) / 6,
            f"{name}.bias": torch.rand(outputs) / 9,
        }
    torch.save(state, path)
    return state


@pytest.mark.parametrize(("paddings", "size"), [((1, 1), 1905), ((1, 0, 1), 3073)])
def test_vrsp_runs_the_authors_autoencoder(tmp_path, paddings, size):
    depth, path = len(paddings), tmp_path / "recon_net.pth"
    state, masks = released_autoencoder(path, depth), ellipses(2, 28, 0.5, torch.Generator().manual_seed(0))

    def conv(name, maps, stride=1, padding=1):
        return F.conv2d(maps, state[f"{name}.weight"], state[f"{name}.bias"], stride, padding)

    maps = masks[:, None]
    for level in range(1, depth + 1):
        maps = conv(f"mask_fcn_enc{level}", maps, stride=2).relu()
    for level, padding in enumerate(paddings, 1):
        maps = F.interpolate(maps, scale_factor=2, mode="bilinear", align_corners=True)
        maps = conv(f"mask_fcn_dec{level}.1", maps, padding=padding).relu()

    prior = ShapeMemory(28, 1, 8, depth, codes=4)
    prior.load_released(str(path))
    assert sum(each.numel() for each in prior.parameters()) == size
    torch.testing.assert_close(prior.decode(prior.encode(masks)), conv("outconv.0", maps)[:, 0].sigmoid())
    with pytest.raises(BadInput, match="a depth of 2 for KINS"):
        ShapeMemory(28, 1, 8, 5 - depth, codes=4).load_released(str(path))


def test_vrsp_trains_around_the_authors_autoencoder(cli, work, tmp_path):
    state = released_autoencoder(path := tmp_path / "recon_net.pth", 2)
    words = ("run", "vrsp-net", "tabletop", "--tier=smoke", "--task=completion")
    status, _, error = cli(*words, f"--weights={path}")
    assert status == 0 and "train vrsp-net on" in error, error
    assert "is cached" in cli(*words, f"--set=model.autoencoder={path}")[2]
    (prior,) = map(load_file, work.glob("training/*/prior.safetensors"))
    assert torch.equal(prior["decoder.4.weight"], state["outconv.0.weight"]) and prior["codebook"].any()


def test_vrsp_losses_reach_what_they_should(vrsp):
    losses = vrsp.loss(*regions())
    assert {name: reached(vrsp, loss) for name, loss in losses.items()} == {
        "coarse_amodal": {"amodal"},
        "coarse_visible": {"visible"},
        "guided_amodal": {"amodal", "fuse"},
        "guided_visible": {"visible"},
        "amodal": {"amodal", "visible", "fuse"},
        "visible": {"amodal", "visible"},
        "amodal_matching": {"amodal"},
        "visible_matching": {"visible"},
        "reclassification": {"classifier"},
    }


def test_vrsp_weighs_a_refined_mask_by_the_other_coarse_mask_of_its_own_class(vrsp):
    features, labels, targets = regions(1)
    vrsp = deepcopy(vrsp)
    for branch in (vrsp.amodal, vrsp.visible):  # each coarse mask then fills half of the region
        branch.predictor.bias.data -= branch(features, labels).median().item()
    refined, losses = vrsp(features, labels), vrsp.loss(features, labels, targets)
    for name, other in (("amodal", "visible"), ("visible", "amodal")):
        trust = iou(getattr(vrsp, other)(features, labels), targets[other])
        assert 0 < trust < 1
        torch.testing.assert_close(losses[name], trust * cross_entropy(refined[name], targets[name]))


def test_vrsp_guided_visible_mask_gets_the_visible_target(vrsp):
    features, labels, targets = regions()
    guided = vrsp.visible(features * (F.avg_pool2d(targets["amodal"][:, None], 2) >= 0.5), labels)
    loss = vrsp.loss(features, labels, targets)["guided_visible"]
    torch.testing.assert_close(loss, cross_entropy(guided, targets["visible"]))


def test_vrsp_matching_is_one_minus_the_cosine():
    ours, theirs = torch.randn(2, 3, 4, 5, 5, generator=torch.Generator().manual_seed(0))
    expected = 1 - F.cosine_similarity(ours.flatten(1), theirs.flatten(1)).mean()
    torch.testing.assert_close(mismatch(ours, theirs), expected)


@pytest.mark.parametrize(("by_class", "tolerance"), [(True, 2.5), (False, 3.0)])
@pytest.mark.parametrize(("by_probabilities", "distance"), [(False, 1.0), (True, 0.75)])
def test_vrsp_rescoring(by_class, tolerance, by_probabilities, distance):
    options = {"rescore_by_class": by_class, "rescore_by_probabilities": by_probabilities}
    head = build("vrsp-net", shape_tolerance=tolerance, **options).eval()
    # Every mask is full, every remembered shape has a probability of 0.25, and every class one of 1/3.
    for layer, bias in (
        (head.amodal.predictor, 1),
        (head.prior.decoder[-1], -math.log(3)),
        (head.classifier[-1], 0),
    ):
        layer.weight.data.zero_()
        layer.bias.data.fill_(bias)
    likeness = math.log(tolerance - distance) / math.log(tolerance)
    expected = (0.8 * likeness * (0.6 + 0.4 / 3)) ** (1 / 3) if by_class else (0.8 * likeness) ** (1 / 2)
    assert head.rescore(*regions(1)[:2], torch.tensor([0.8])).item() == pytest.approx(expected)


def test_vq_vae_rebuilds_shapes_from_discrete_codes(shapes):
    prior = with_prior(build("vq-vae", "mini"), shapes, None, steps=80).prior
    _, codes = prior.encode(shapes)
    assert codes.shape == (64, 2, 2)
    assert len(codes.unique()) >= 8
    assert iou(prior.decode(prior.look_up(codes)), shapes) > 0.7


def test_vq_vae_refines_the_decoded_shape():
    features, labels, targets = regions()
    head = with_prior(build("vq-vae"), targets["amodal"], labels)
    losses = head.loss(features, labels, targets)
    assert reached(head, losses["invisible"]) == {"occlusion"}
    assert reached(head, losses["code"]) == {"occlusion", "trunk", "classifier"}
    before = head(features, labels)["amodal"]
    head.prior.decoder[-1].bias.add_(5)
    assert not torch.allclose(head(features, labels)["amodal"], before)
    assert torch.equal(as_channels(targets["amodal"]), F.pixel_unshuffle(targets["amodal"][:, None], 2))
