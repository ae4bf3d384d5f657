"""Build SAM 2.1 (Ravi et al. 2024) with transformers, load its weights and prepare its input.

S is the side of the square that a picture is stretched to. SAM was trained at 1024, and 512 is several times
faster. Prompts are in pixels of that square, and masks come back as logits (S/4, S/4) that cover it.
"""

from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.data.pixels import Rgb
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import file_digest

NAME = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
SHA256 = "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"  # of model.safetensors
TRAINED_ON = "SA-1B, SA-V and other sets: over a billion visible masks"

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_sam(size: int = 512, *, video: bool = False, tiny: bool = False) -> Any:
    """Build a `Sam2Model`, or a `Sam2VideoModel`, with random weights. Nothing is downloaded.

    `tiny` is a network of the same design that is small enough for tests, and has no released weights.
    """
    if size < 32 or size % 32:
        raise BadInput(f"SAM's input size must be a multiple of 32, and {size} is not")
    library = _transformers()
    # In all else, the library's defaults are the released model's configuration.
    config: dict[str, Any] = {
        "vision_config": {
            "backbone_config": {"model_type": "sam2_hiera_det_model", "image_size": [size, size]},
            "backbone_feature_sizes": [[size // stride] * 2 for stride in (4, 8, 16)],
        },
        "prompt_encoder_config": {"image_size": size},
    }
    if video:
        config |= {"image_size": size, "memory_attention_rope_feat_sizes": [size // 16] * 2}
    if tiny:
        _shrink(config, video)
    if video:
        return library.Sam2VideoModel(library.Sam2VideoConfig(**config)).eval()
    return library.Sam2Model(library.Sam2Config(**config)).eval()


def load_released(model: nn.Module) -> None:
    """Give `build_sam`'s network the released weights, which are downloaded on first use (156 MB)."""
    state = load_file(_weights_file())  # a video model's; the image model's are among them
    model.load_state_dict({name: state[name] for name in model.state_dict()})


def pixel_values(rgb: Rgb, size: int) -> Tensor:
    """Stretch and normalise the image to (3, S, S)."""
    pixels = torch.tensor(rgb).permute(2, 0, 1)[None]
    stretched = F.interpolate(pixels, (size, size), mode="bilinear", antialias=True)[0] / 255
    return (stretched - torch.tensor(_MEAN)[:, None, None]) / torch.tensor(_DEVIATION)[:, None, None]


def _transformers() -> ModuleType:
    try:
        import transformers
    except ModuleNotFoundError:
        raise BadInput("SAM 2.1 needs the `sam` extra: pip install 'amodalbench[sam]'") from None
    return transformers


@cache
def _weights_file() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(NAME, "model.safetensors", revision=REVISION))
    except Exception as error:  # the client's own errors, and those of whichever HTTP library it uses
        raise RunFailed(
            f"can't download SAM 2.1 from Hugging Face ({type(error).__name__}). Check the connection, or "
            f"run `hf download {NAME} --revision {REVISION}` elsewhere and copy that cache to $HF_HOME."
        ) from error
    if file_digest(path) != SHA256:
        raise RunFailed(f"{path.resolve()} is not SAM 2.1's released file; delete it to download it again")
    return path


def _shrink(config: dict[str, Any], video: bool) -> None:
    width = 128  # the library needs a multiple of a memory's 64 channels, above 64
    config["vision_config"] |= {"backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": width}
    config["vision_config"]["backbone_config"] |= {
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 2, 1],
        "global_attention_blocks": [3],
    }
    config["prompt_encoder_config"]["hidden_size"] = width
    config["mask_decoder_config"] = {
        "hidden_size": width,
        "mlp_dim": width,
        "iou_head_hidden_dim": width,
        "num_attention_heads": 2,
    }
    if video:
        widths = "attention_hidden_size", "attention_feed_forward_hidden_size", "encoder_hidden_size"
        config |= {f"memory_{name}": width for name in (*widths, "fuser_embed_dim", "fuser_intermediate_dim")}
        config |= {
            "mask_downsampler_embed_dim": width,
            "memory_attention_num_layers": 1,
        }
