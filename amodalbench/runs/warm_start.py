"""`train.start`: begin a training from whatever fits of earlier weights."""

from pathlib import Path

from torch import Tensor, nn

from amodalbench.engine.processes import say
from amodalbench.engine.state import trained_state
from amodalbench.errors import BadInput
from amodalbench.nn.pretrained import local_file
from amodalbench.runs.steps import content_digest
from amodalbench.runs.weights import read_header, read_state

NAMED = 4


def start_file(start: str, digest: str) -> Path:
    """`digest` is the content that the training's key stands for."""
    if not (path := local_file(start)):
        raise BadInput(f"train.start: {start} is not a file")
    if not read_header(path):
        raise BadInput(
            f"train.start takes weights that amodalbench trained, and {start} holds others. "
            "Name those in backbone.pretrained or detector.pretrained."
        )
    if content_digest(path) != digest:
        raise BadInput(f"train.start: {start} has just changed. If its training goes on, start from a copy.")
    return path


def warm_start(model: nn.Module, method: nn.Module, path: Path) -> None:
    """Copy each tensor whose name and shape agree. `method` is the plugin within `model`.

    Frozen parts stay as pretrained, and a shape prior has its own training.
    """
    stored, own = read_state(path), trained_state(model)
    place = next(f"{name}." for name, module in model.named_modules() if module is method)
    stored |= _moved(stored, place, list(trained_state(method)))
    wanted = {name for name in own if not name.startswith(f"{place}prior.")}
    fitting = {
        name: stored[name] for name in wanted if name in stored and stored[name].shape == own[name].shape
    }
    trained = [name for name, each in model.named_parameters() if each.requires_grad and name in wanted]
    fresh = [name for name in trained if name not in fitting]
    if len(fresh) == len(trained):
        raise BadInput(f"train.start: nothing in {path} fits this model")
    model.load_state_dict(fitting, strict=False)
    named = ", ".join(fresh[:NAMED]) + ", ..." * (len(fresh) > NAMED)
    say(
        f"{len(trained) - len(fresh)} of {len(trained)} parameter tensors start from {path}."
        + f" It has none that fits {named}" * bool(fresh)
    )


def _moved(stored: dict[str, Tensor], place: str, names: list[str]) -> dict[str, Tensor]:
    """The method's own tensors, if the file has them at another place, as a head's are in its other task."""
    if not names or any(key.startswith(place) for key in stored):
        return {}
    places = (key.removesuffix(names[0]) for key in stored if key.endswith(f".{names[0]}"))
    found = next((each for each in places if all(each + name in stored for name in names)), None)
    return {place + name: stored[found + name] for name in names} if found else {}
