"""This head follows the authors' code, which differs from the paper: see docs/methods/aisformer.md.

N is regions, C channels, S the side of a region's features, M = 2S the side of its masks, D the width and
Q the learned queries.
"""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import torch
from msgspec import Meta
from torch import Tensor, nn

from amodalbench.nn.heads import channels_last, conv_stack, deconv_relu, occluder_weights, region_losses
from amodalbench.nn.transformer import DecoderLayer, EncoderLayer
from amodalbench.plugins import Count, MaskHead, MethodInfo

from .released import translate

Query = Literal["amodal", "occluder", "visible", "invisible"]
LEARNED = ("visible", "occluder", "amodal")  # in the order of the authors' query table


class Variant(NamedTuple):
    convs: int  # 3×3 convolutions before the deconvolution
    deep: bool  # a 1×1 convolution after it, and `convs` more 3×3 ones in the pixel embedding
    minor_weight: float  # of the occluder and invisible losses
    sample_occluders: bool


VARIANTS = {"authors": Variant(1, False, 0.25, True), "aistron": Variant(8, True, 1.0, False)}


class Mlp(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight)
        self.layers = nn.ModuleList(layers)

    def forward(self, embeddings: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            embeddings = layer(embeddings.relu() if index else embeddings)
        return embeddings


class AISFormer(MaskHead):
    info = MethodInfo(
        name="aisformer",
        title="AISFormer",
        version=1,
        citation="Tran, Vo, Yamazaki, Fernandes, Kidd and Le. AISFormer: Amodal Instance Segmentation with "
        "Transformer. BMVC 2022.",
        inputs={"rgb"},
        config=Path(__file__).with_name("config.yaml"),
    )

    def __init__(
        self,
        in_channels: int,
        roi_size: int,
        queries: tuple[Query, ...] = ("amodal", "occluder", "visible", "invisible"),
        variant: Literal["authors", "aistron"] = "authors",
        convs: Count | None = None,
        dim: Count = 256,
        heads: Count = 2,
        hidden: Count = 2048,
        dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1,
        fused: bool = True,
    ) -> None:
        super().__init__()
        if "amodal" not in queries:
            raise ValueError("queries must include amodal")
        if "invisible" in queries and "visible" not in queries:
            raise ValueError("queries: invisible is computed from amodal and visible, so it needs visible")
        if dim % 2:
            raise ValueError(f"dim must be even, half for columns and half for rows; got {dim}")
        self.variant = VARIANTS[variant]
        self.learned = tuple(name for name in LEARNED if name in queries)
        self.targets = (*self.learned, "invisible") if "invisible" in queries else self.learned
        convs = convs or self.variant.convs

        self.stem = nn.Sequential(conv_stack(in_channels, dim, convs), deconv_relu(dim, dim))
        if self.variant.deep:
            self.stem.append(nn.Conv2d(dim, dim, 1))
        self.columns = nn.Parameter(torch.rand(2 * roi_size, dim // 2))
        self.rows = nn.Parameter(torch.rand(2 * roi_size, dim // 2))
        self.encoder = EncoderLayer(dim, heads, hidden, dropout, fused)
        self.queries = nn.Parameter(torch.randn(len(self.learned), dim))
        self.decoder = DecoderLayer(dim, heads, hidden, dropout, fused)
        self.mask_mlp = Mlp(dim, dim, dim, dim)
        self.invisible_mlp = Mlp(2 * dim, dim, dim) if "invisible" in queries else None
        self.pixel_norm = nn.LayerNorm(dim)
        self.pixel_convs = conv_stack(dim, dim, convs if self.variant.deep else 0)
        self.pixel_projection = nn.Conv2d(dim, dim, 1)
        nn.init.normal_(self.pixel_projection.weight, std=0.001)
        assert self.pixel_projection.bias is not None
        nn.init.zeros_(self.pixel_projection.bias)

    def forward(self, features: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
        """Map features (N, C, S, S) to fp32 logits (N, M, M) for each query. The head ignores classes."""
        tokens, encoded, positions = self._encode(features)
        content = encoded.new_zeros(len(features), *self.queries.shape)
        decoded = self.mask_mlp(self.decoder(content, self.queries, encoded, positions))  # (N, Q, D)
        if self.invisible_mlp is not None:
            pair = [decoded[:, self.learned.index(name)] for name in ("amodal", "visible")]
            decoded = torch.cat([decoded, self.invisible_mlp(torch.cat(pair, 1))[:, None]], 1)
        pixels = self._unflatten(self.pixel_norm(tokens + encoded).mT)
        pixels = self.pixel_projection(self.pixel_convs(pixels))  # (N, D, M, M)
        # The products are unscaled sums of D terms, which half precision could overflow.
        with torch.autocast(features.device.type, enabled=False):
            logits = self._unflatten(decoded.float() @ pixels.float().flatten(2))
        return dict(zip(self.targets, logits.unbind(1), strict=True))

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        losses = {}
        for name, logits in self(features).items():
            sampled = name == "occluder" and self.variant.sample_occluders
            share = occluder_weights(targets[name]) if sampled else 1 / len(logits)
            weight = self.variant.minor_weight if name in ("occluder", "invisible") else 1.0
            losses[name] = weight * (share * region_losses(logits, targets[name])).sum()
        return losses

    def attention_maps(self, features: Tensor) -> dict[str, Tensor]:
        """Return where each learned query looks, averaged over heads, as maps (N, M, M) that each sum to 1.

        The invisible embedding is computed from two others and attends to nothing, so it has no map.
        """
        _, encoded, positions = self._encode(features)
        content = encoded.new_zeros(len(features), *self.queries.shape)
        maps = self._unflatten(self.decoder.cross_attention(content, self.queries, encoded, positions))
        return dict(zip(self.learned, maps.unbind(1), strict=True))

    def convert_checkpoint(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        return translate(state, self.state_dict(), [LEARNED.index(name) for name in self.learned])

    def _encode(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the tokens before and after the encoder, (N, M·M, D) each, and their positions (M·M, D)."""
        tokens = self.stem(channels_last(features)).flatten(2).mT
        positions = torch.cat(torch.broadcast_tensors(self.columns[None], self.rows[:, None]), -1).flatten(
            0, 1
        )
        return tokens, self.encoder(tokens, positions), positions

    def _unflatten(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (len(self.rows), len(self.columns)))
