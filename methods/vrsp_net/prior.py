"""VRSP-Net's shape prior is an autoencoder of amodal masks, and each class's typical codes.

N is masks, M their side, K the codes of a class and D the length of a code.
"""

import warnings

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import channels_last
from amodalbench.nn.pretrained import read_weights
from amodalbench.plugins import BadInput, ShapePrior

# k-means compares every code with every centre, so a large class is sampled. Each mask gives eight codes.
MASKS_PER_CENTRE = 8


def _layer(in_channels: int, width: int, stride: int = 1, padding: int = 1) -> nn.Sequential:
    """Build a convolution with ReLU. Here alone the authors keep PyTorch's initialisation."""
    return nn.Sequential(nn.Conv2d(in_channels, width, 3, stride, padding), nn.ReLU(inplace=True))


def _decoder(sides: list[int], width: int) -> nn.Sequential:
    """Build the authors' decoder. `sides` are the encoder's, from the mask's down to the code's."""
    layers, side = nn.Sequential(), sides[-1]
    for wanted in reversed(sides[:-1]):
        # Doubling overshoots where the encoder rounded up, and an unpadded convolution trims the excess.
        padding = 0 if 2 * side - wanted >= 2 else 1
        side = 2 * side - 2 + 2 * padding
        layers.append(nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True))
        layers.append(_layer(width, width, padding=padding))
    return layers.append(nn.Conv2d(width, 1, 3, padding=1))


def _short_decoder(sides: list[int], width: int) -> nn.Sequential:
    """Build the decoder that the weights of this method's version 1 hold."""
    layers = nn.Sequential()
    for level in reversed(range(len(sides) - 1)):
        layers.append(nn.Upsample(sides[level], mode="bilinear"))
        layers.append(_layer(width, width) if level else nn.Conv2d(width, 1, 3, padding=1))
    return layers


class ShapeMemory(ShapePrior):
    codebook: Tensor  # (classes, K, D)
    sizes: Tensor  # (classes,): how many of a class's K rows are filled

    def __init__(
        self, mask_size: int, num_classes: int, width: int, depth: int, codes: int, short: bool = False
    ) -> None:
        super().__init__()
        self.sides = [-(-mask_size // 2**level) for level in range(depth + 1)]
        self.encoder = nn.Sequential(*(_layer(width if level else 1, width, 2) for level in range(depth)))
        self.decoder = _short_decoder(self.sides, width) if short else _decoder(self.sides, width)
        self.register_buffer("codebook", torch.zeros(num_classes, codes, width * self.sides[-1] ** 2))
        self.register_buffer("sizes", torch.ones(num_classes, dtype=torch.long))

    def load_released(self, source: str) -> None:
        """Take the autoencoder from one of the authors' files. Only the codebook is then left to make."""
        depth, given = len(self.encoder), read_weights(source)
        names = {f"decoder.{2 * depth}": "outconv.0"}
        for level in range(depth):
            names[f"encoder.{level}.0"] = f"mask_fcn_enc{level + 1}"
            names[f"decoder.{2 * level + 1}.0"] = f"mask_fcn_dec{level + 1}.1"
        keys = {
            f"{ours}.{part}": f"{name}.{part}" for ours, name in names.items() for part in ("weight", "bias")
        }
        shapes = {keys.get(key): each.shape for key, each in self.named_parameters()}
        if shapes != {key: each.shape for key, each in given.items()}:
            raise BadInput(
                f"model.autoencoder: {source} is not the authors' autoencoder at model.prior_depth={depth}. "
                "Theirs have model.prior_width=8, and a depth of 2 for KINS and 3 otherwise."
            )
        self.load_state_dict({ours: given[theirs] for ours, theirs in keys.items()}, strict=False)
        self.requires_grad_(False)

    def encode(self, masks: Tensor) -> Tensor:
        """Map probabilities (N, M, M) to codes (N, D)."""
        return self.encoder(masks[:, None]).flatten(1)

    def decode(self, codes: Tensor) -> Tensor:
        """Map codes (N, D) to probabilities (N, M, M)."""
        grid = codes.unflatten(1, (-1, self.sides[-1], self.sides[-1]))
        return self.decoder(channels_last(grid))[:, 0].sigmoid()

    def loss(self, masks: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"reconstruction": F.mse_loss(self.decode(self.encode(masks)), masks)}

    @torch.no_grad()
    def finish(self, masks: Tensor, labels: Tensor) -> None:
        everything = None
        for label in range(len(self.codebook)):
            members = (labels == label).nonzero()[:, 0]
            if len(members):
                centres = self._cluster(masks, members)
            else:  # a class that training never saw borrows the shapes of all the others
                if everything is None:
                    everything = self._cluster(masks, torch.arange(len(masks)))
                centres = everything
            self.codebook[label, : len(centres)] = centres
            self.sizes[label] = len(centres)

    @torch.no_grad()
    def nearest(self, masks: Tensor, labels: Tensor, count: int) -> Tensor:
        """Find the remembered shapes of each label that are most like probabilities (N, M, M), nearest first.

        Returns probabilities (N, count, M, M). A class with fewer than `count` shapes repeats them.
        """
        codes = self.encode(masks).float()
        found = codes.new_zeros(len(codes), count, codes.shape[1])
        for label in labels.unique().tolist():
            members, centres = labels == label, self.codebook[label, : int(self.sizes[label])]
            order = torch.cdist(codes[members], centres).topk(min(count, len(centres)), largest=False).indices
            found[members] = centres[order[:, torch.arange(count) % order.shape[1]]]
        return self.decode(found.flatten(0, 1)).unflatten(0, (len(codes), count))

    def _cluster(self, masks: Tensor, members: Tensor) -> Tensor:
        """Find at most K centres (K, D) for the codes of `masks[members]`, mirrored and turned every way."""
        limit = self.codebook.shape[1]
        sample = masks[members[torch.randperm(len(members))[: MASKS_PER_CENTRE * limit]]].to(self.codebook)
        views = (view.rot90(turns, (1, 2)) for view in (sample, sample.flip(2)) for turns in range(4))
        codes = torch.cat([self.encode(view) for view in views]).unique(dim=0)
        if len(codes) <= limit:
            return codes
        points = codes[torch.randperm(len(codes))].cpu().numpy()
        with warnings.catch_warnings():
            # An empty cluster keeps its last centre, which is still a plausible shape.
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            centres, _ = kmeans2(points, points[:limit].copy(), iter=20, minit="matrix")
        return torch.from_numpy(centres)
