"""The vector-quantised shape code: classify a region into a VQ-VAE's codes, decode them, and refine.

It is a reconstruction from the paper's outline. N is regions, S the side of a region's features, M = 2S the
side of its masks, and G = S/2 the side of the grid of codes.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import StandardHead, channels_last, conv_relu, conv_stack, deconv_relu
from amodalbench.plugins import Count, MaskHead, MethodInfo, ShapePrior

COMMITMENT = 0.25


def as_channels(maps: Tensor) -> Tensor:
    """Fold (N, M, M) into (N, 4, S, S). `pixel_unshuffle` would give the wrong shape when N is 0."""
    return maps.unfold(1, 2, 2).unfold(2, 2, 2).flatten(3).movedim(3, 1)


class ShapeCode(ShapePrior):
    """A VQ-VAE of amodal masks. Its vectors have unit length, which keeps most of the codebook in use."""

    def __init__(self, width: int, codes: int, code_dim: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            conv_relu(1, width, stride=2), conv_relu(width, width, stride=2), nn.Conv2d(width, code_dim, 1)
        )
        self.codebook = nn.Parameter(F.normalize(torch.randn(codes, code_dim), dim=1))
        self.decoder = nn.Sequential(
            conv_relu(code_dim, width),
            deconv_relu(width, width),
            conv_relu(width, width),
            nn.ConvTranspose2d(width, 1, 2, stride=2),
        )

    def encode(self, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Map 0-or-1 floats (N, M, M) to vectors (N, G, G, code_dim) and their nearest codes (N, G, G)."""
        vectors = F.normalize(self.encoder(2 * masks[:, None] - 1).movedim(1, -1), dim=-1)
        return vectors, (vectors @ F.normalize(self.codebook, dim=1).T).argmax(-1)

    def look_up(self, codes: Tensor) -> Tensor:
        return F.embedding(codes, F.normalize(self.codebook, dim=1))

    def decode(self, vectors: Tensor) -> Tensor:
        """Map vectors (N, G, G, code_dim) to logits (N, M, M)."""
        return self.decoder(vectors.movedim(-1, 1))[:, 0]

    def loss(self, masks: Tensor, labels: Tensor) -> dict[str, Tensor]:
        vectors, codes = self.encode(masks)
        quantised = self.look_up(codes)
        logits = self.decode(vectors + (quantised - vectors).detach())  # the straight-through estimator
        return {
            "reconstruction": F.binary_cross_entropy_with_logits(logits, masks),
            "codebook": F.mse_loss(quantised, vectors.detach()),
            "commitment": COMMITMENT * F.mse_loss(vectors, quantised.detach()),
        }


class VQVAE(MaskHead):
    info = MethodInfo(
        name="vq-vae",
        title="VQ-VAE",
        version=1,
        citation="Jang et al. Learning Vector Quantized Shape Code for Amodal Blastomere Instance "
        "Segmentation. arXiv:2012.00985, 2020.",
        inputs={"rgb"},
        reconstruction=True,
        config=Path(__file__).with_suffix(".yaml"),
    )
    targets = ("amodal", "invisible")
    prior: ShapeCode

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        width: Count = 256,
        convs: Count = 4,
        prior_width: Count = 64,
        codes: Count = 128,
        code_dim: Count = 16,
    ) -> None:
        super().__init__()
        self.prior = ShapeCode(prior_width, codes, code_dim)
        self.occlusion = nn.Sequential(conv_stack(in_channels, width, 2), nn.ConvTranspose2d(width, 1, 2, 2))
        self.trunk = conv_stack(in_channels + 4, width, convs)
        self.classifier = nn.Sequential(conv_relu(width, width, stride=2), nn.Conv2d(width, codes, 1))
        self.refine = StandardHead(width + 4, width, 2, num_classes)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self._predict(features, labels)[0]

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, code_logits = self._predict(features, labels)
        with torch.no_grad():
            _, codes = self.prior.encode(targets["amodal"])
        losses = {name: F.binary_cross_entropy_with_logits(logits[name], targets[name]) for name in logits}
        return losses | {"code": F.cross_entropy(code_logits, codes)}

    def _predict(self, features: Tensor, labels: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return the mask logits, and the logits of the codes (N, codes, G, G)."""
        occlusion = self.occlusion(channels_last(features))[:, 0]
        trunk = self.trunk(channels_last(torch.cat([features, as_channels(occlusion.sigmoid())], 1)))
        code_logits = self.classifier(trunk)
        with torch.no_grad():
            shape = self.prior.decode(self.prior.look_up(code_logits.argmax(1))).sigmoid()
        amodal = self.refine(torch.cat([trunk, as_channels(shape)], 1), labels)
        return {"amodal": amodal, "invisible": occlusion}, code_logits
