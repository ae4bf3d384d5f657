"""Small mask heads, and regions of an ellipse behind another for them to learn."""

import inspect
from importlib.metadata import entry_points

import torch
import yaml
from torch.nn import functional as F

HEADS = ["mask-rcnn", "orcnn", "asn", "bcnet", "vrsp-net", "apsnet", "vq-vae", "aisformer"]
CHANNELS = 8


def build(name, tier="smoke", roi_size=4, num_classes=3, in_channels=CHANNELS, **options):
    kind = entry_points(group="amodalbench.methods")[name].load()
    given = {"in_channels": in_channels, "roi_size": roi_size, "num_classes": num_classes}
    given = {key: value for key, value in given.items() if key in inspect.signature(kind).parameters}
    config = yaml.safe_load(kind.info.config.read_text()).get(tier, {})
    sizes = config.get("model", {}) | config.get("completion", {}).get("model", {})
    torch.manual_seed(0)
    return kind(**given, **sizes | options)


def ellipses(count, side, spread, generator):
    grid = (torch.arange(side) + 0.5) / side
    x, y = 0.5 + spread * (torch.rand(2, count, 1, 1, generator=generator) - 0.5)
    width, height = 0.2 + 0.25 * torch.rand(2, count, 1, 1, generator=generator)
    return (((grid - x) / width) ** 2 + ((grid[:, None] - y) / height) ** 2 < 1).float()


def regions(count=6, roi_size=4, num_classes=3):
    """Features that show the visible mask and the occluder, labels, and all four targets."""
    generator = torch.Generator().manual_seed(0)
    amodal, occluder = (ellipses(count, 2 * roi_size, spread, generator) for spread in (0.3, 1.0))
    occluder[1::3] = 0
    visible = amodal * (1 - occluder)
    features = 2 * F.pixel_unshuffle(torch.stack([visible, occluder], 1), 2) - 1
    targets = {"amodal": amodal, "visible": visible, "occluder": occluder, "invisible": amodal - visible}
    return features, torch.arange(count) % num_classes, targets


def train(module, losses, steps, lr=1e-2):
    optimizer = torch.optim.Adam([p for p in module.parameters() if p.requires_grad], lr, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        sum(losses().values()).backward()
        optimizer.step()


def with_prior(head, masks, labels, steps=0):
    if head.prior is not None:
        train(head.prior, lambda: head.prior.loss(masks, labels), steps)
        with torch.no_grad():
            head.prior.eval().finish(masks, labels)
        head.prior.requires_grad_(False)
    return head


def iou(logits, truth):
    predicted, truth = logits > 0, truth.bool()
    return ((predicted & truth).sum() / (predicted | truth).sum()).item()


def reached(head, loss):
    """The names of the head's children whose parameters this loss moves."""
    head.zero_grad()
    loss.backward(retain_graph=True)
    return {key.split(".")[0] for key, p in head.named_parameters() if p.grad is not None and p.grad.any()}
