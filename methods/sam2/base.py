"""Both SAM methods get their weights, their encoder and their decoder from here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from numpy.typing import NDArray
from torch import Tensor, nn

from amodalbench.nn import sam
from amodalbench.plugins import Method, Pretrained

RELEASED = Pretrained(source=sam.NAME, revision=sam.REVISION, sha256=sam.SHA256, trained_on=sam.TRAINED_ON)
RANDOM = Pretrained(source=Path(__file__).with_name("tiny.yaml"), trained_on="nothing (random weights)")
LEVELS = {"fine": 4, "middle": 8, "coarse": 16}  # the encoder's feature maps, and their strides


class SamMethod(Method):
    sam: Any  # transformers' Sam2Model, which is imported only when a model is built

    def __init__(self, side: int, tiny: bool) -> None:
        """`side` is that of the square which the decoder's prompts and masks refer to."""
        super().__init__()
        self.sam, self.tiny = sam.build_sam(side, tiny=tiny), tiny

    @classmethod
    def pretrained_for(cls, options: Mapping[str, Any]) -> Pretrained:
        return RANDOM if options["tiny"] else RELEASED

    def load_pretrained(self) -> None:
        if self.tiny:
            _randomise(self.sam, yaml.safe_load(Path(RANDOM.source).read_bytes())["seed"])
        else:
            sam.load_released(self.sam)

    def encode(self, rgb: NDArray[np.uint8], size: int) -> dict[str, Tensor]:
        """Encode a whole picture as (C, size / stride, size / stride) for each of `LEVELS`."""
        pixels = sam.pixel_values(rgb, size)[None].to(self.sam.device)
        fine, middle, coarse = self.sam.vision_encoder(pixels).fpn_hidden_states
        decoder = self.sam.mask_decoder  # it holds the two layers that narrow the finer maps
        return {"fine": decoder.conv_s0(fine)[0], "middle": decoder.conv_s1(middle)[0], "coarse": coarse[0]}

    def decode(self, features: Mapping[str, Tensor], boxes: Tensor, masks: Tensor | None = None) -> Tensor:
        """Decode B pictures' features to logits (B, N, side / 4, side / 4) for `boxes` (B, N, 4).

        `masks` (B, 1, side / 4, side / 4) are logits too, and prompt all of a picture's boxes.
        """
        coarse = features["coarse"] + self.sam.no_memory_embedding.view(-1, 1, 1)
        return self.sam(
            image_embeddings=[features["fine"], features["middle"], coarse],
            input_boxes=boxes,
            input_masks=masks,
            multimask_output=False,
        ).pred_masks[:, :, 0]


def _randomise(model: nn.Module, seed: int) -> None:
    """Draw fixed weights. The library's depend on its version, and leave every logit near zero."""
    rng = np.random.default_rng(seed)
    for name, tensor in sorted(model.state_dict().items()):
        if tensor.ndim == 1:
            tensor.fill_(name.endswith("weight"))  # a norm layer's scale, or else a bias
        else:
            tensor.copy_(torch.from_numpy(rng.normal(0, tensor[0].numel() ** -0.5, tensor.shape)))
