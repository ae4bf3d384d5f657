"""Translate the authors' names for the head's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from amodalbench.plugins import BadInput

# The start of our key, and of theirs. Their `predictor_TR` never affects the output.
NAMES = {
    "stem.0.0.0.": "mask_feat_learner_TR.",
    "stem.1.0.": "deconv_for_TR.0.",
    "rows": "positional_encoding.row_embed.weight",
    "columns": "positional_encoding.col_embed.weight",
    "encoder.": "transformer_encoder.layers.0.",
    "queries": "query_embed.weight",
    "decoder.": "transformer_decoder.layers.0.",
    "mask_mlp.layers.": "mask_embed.layers.",
    "invisible_mlp.layers.": "subtract_model.layers.",
    "pixel_norm.": "norm_rois.",
    "pixel_projection.": "pixel_embed.",
}
MARKER = "mask_feat_learner_TR.weight"


def translate(state: Mapping[str, Any], own: Mapping[str, Any], rows: Sequence[int]) -> Mapping[str, Any]:
    """Fill the keys of `own` from the authors' head in `state`, taking these `rows` of their queries.

    A state without the authors' head is returned as it is.
    """
    prefix = next((key.removesuffix(MARKER) for key in state if key.endswith(MARKER)), None)
    if prefix is None:
        return state
    translated = {}
    for key, wanted in own.items():
        start = next((start for start in NAMES if key.startswith(start)), None)
        if start is None:
            raise BadInput(
                f"the authors' AISFormer has no layer for {key}; keep model.variant and model.convs"
            )
        source = prefix + NAMES[start] + key.removeprefix(start)
        if source not in state:
            raise BadInput(f"the AISFormer weights have no tensor {source}")
        tensor = torch.as_tensor(state[source])
        if key == "queries" and len(tensor) > max(rows):
            tensor = tensor[list(rows)]
        elif key in ("rows", "columns"):
            tensor = tensor[: len(wanted)]  # their tables are longer than any mask
        if tensor.shape != wanted.shape:
            raise BadInput(
                f"the AISFormer weights' {source} has shape {tuple(tensor.shape)}, "
                f"but this head needs {tuple(wanted.shape)}; the authors' sizes are those of --tier paper"
            )
        translated[key] = tensor
    return translated
