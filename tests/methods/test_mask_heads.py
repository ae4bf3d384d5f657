"""What every mask head must do."""

import pytest
import torch
from mask_heads import CHANNELS, HEADS, build, iou, regions, train, with_prior

pytestmark = pytest.mark.parametrize("name", HEADS)


@pytest.mark.parametrize(("roi_size", "num_classes"), [(4, 1), (6, 3), (14, 3)])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_any_size_and_number_of_regions(name, roi_size, num_classes, count):
    head = build(name, roi_size=roi_size, num_classes=num_classes).eval()
    features, labels = torch.randn(count, CHANNELS, roi_size, roi_size), torch.arange(count) % num_classes
    logits = head(features, labels)
    assert "amodal" in logits
    assert ("visible" in logits) == ("visible" in head.targets)
    for values in logits.values():
        assert values.shape == (count, 2 * roi_size, 2 * roi_size)
        assert values.isfinite().all()
    assert head.rescore(features, labels, torch.rand(count)).shape == (count,)


def test_a_region_does_not_depend_on_its_batch(name):
    features, labels, targets = regions()
    head = with_prior(build(name), targets["amodal"], labels).eval()
    torch.testing.assert_close(
        head(features, labels)["amodal"][4:5], head(features[4:5], labels[4:5])["amodal"]
    )


@pytest.mark.parametrize("filled", ["ellipses", "nothing", "everything"])
@pytest.mark.parametrize("count", [1, 6])
def test_declared_targets_give_every_parameter_a_finite_gradient(name, filled, count):
    features, labels, targets = regions(count)
    if filled != "ellipses":
        targets = {key: torch.full_like(mask, filled == "everything") for key, mask in targets.items()}
    head = with_prior(build(name), targets["amodal"], labels)
    losses = head.loss(features, labels, {key: targets[key] for key in head.targets})
    assert all(loss.shape == () and loss.isfinite() for loss in losses.values())
    sum(losses.values()).backward()
    for key, parameter in head.named_parameters():
        if parameter.requires_grad and not key.startswith("box_tower.rest"):  # the detector trains that
            assert parameter.grad.isfinite().all(), key


def test_losses_stay_in_full_precision_under_autocast(name):
    features, labels, targets = regions()
    head = with_prior(build(name), targets["amodal"], labels)
    exact = head.loss(features, labels, targets)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = head.loss(features.bfloat16(), labels, targets)
    assert {loss.dtype for loss in mixed.values()} == {torch.float32}
    assert sum(mixed.values()).item() == pytest.approx(sum(exact.values()).item(), rel=0.05)


def test_it_learns_a_fixed_batch_and_its_state_holds_all_it_learned(name):
    features, labels, targets = regions()
    head = with_prior(build(name, "mini"), targets["amodal"], labels, steps=30)
    assert iou(head(features, labels)["amodal"], targets["amodal"]) < 0.6
    train(head, lambda: head.loss(features, labels, targets), steps=60, lr=5e-3)
    copy = build(name, "mini")
    copy.load_state_dict(head.state_dict())
    logits = copy.eval()(features, labels)
    assert torch.equal(logits["amodal"], head.eval()(features, labels)["amodal"])
    for key in {"amodal", "visible"} & set(logits):
        assert iou(logits[key], targets[key]) > 0.8, key
