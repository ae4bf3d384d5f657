"""A model's tensors, less those of the parts that keep their pretrained weights."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from amodalbench.errors import BadInput


def frozen_parts(model: nn.Module) -> dict[str, nn.Module]:
    """Return the submodules that a method names in `frozen`, by their path in `model`."""
    return {
        f"{path}.{part}".lstrip("."): module.get_submodule(part)
        for path, module in model.named_modules()
        if isinstance(parts := getattr(module, "frozen", None), tuple | list)
        for part in parts
    }


def freeze(model: nn.Module) -> None:
    for part in frozen_parts(model).values():
        part.requires_grad_(False).eval()
        # Otherwise the runner's `train()` would switch its dropout and BatchNorm on again.
        part.train = lambda mode=True, part=part: part  # type: ignore[method-assign,misc]


def trained_state(model: nn.Module) -> dict[str, Tensor]:
    prefixes = tuple(f"{path}." for path in frozen_parts(model))
    return {key: value for key, value in model.state_dict().items() if not key.startswith(prefixes)}


def load_state(model: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """`state` may lack the frozen parts, which then stay as they are."""
    prefixes = tuple(f"{name}." for name in frozen_parts(model))
    frozen = {key: value for key, value in model.state_dict().items() if key.startswith(prefixes)}
    try:
        model.load_state_dict({**frozen, **state} if frozen else state)
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()[:300]
        raise BadInput(
            f"{path} does not fit the model that this tier and these settings build: {problem}"
        ) from error
