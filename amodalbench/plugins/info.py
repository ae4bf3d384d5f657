"""A plugin declares its name, its inputs and where its weights come from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from amodalbench.plugins.track import Input
from amodalbench.scoring import Task as Task


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Names weights that were trained elsewhere."""

    source: str | Path  # a Hugging Face name, or a file such as one in the plugin's package
    trained_on: str  # in plain words, for tables
    revision: str | None = None  # of a hub model
    sha256: str | None = None  # of a hub model's weights file; a local file is hashed where it lies


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    name: str  # the entry point's name
    title: str  # as tables print it
    version: int  # raise it only if the output changes for a reason outside the code, such as an upgrade
    citation: str
    inputs: Collection[Input]  # at test time
    reconstruction: bool = False  # rebuilt without the authors' code
    pretrained: Pretrained | None = None  # what `load_pretrained` loads
    trained: bool = True  # false if the pretrained weights are used as they are
    # Settings by tier, or a YAML file of them: see `amodalbench.runs.resolve`.
    config: Mapping[str, Any] | Path = field(default_factory=dict)


class Method(nn.Module):
    """`Rule`, `CompletionNetwork`, `MaskHead` and `WholeDetector` all derive from this class.

    The constructor's keyword arguments are the method's options, set under `model` in its config. Arguments
    with the following names are filled in by the harness instead:

    - `num_classes`: how many categories the training set has;
    - `crop` and `backbone`, for a completion network: the run's `Crop` and `Backbone` settings;
    - `in_channels` and `roi_size`, for a mask head: C and S of its features.
    """

    info: ClassVar[MethodInfo]
    task: ClassVar[Task]  # the task it was made for; an adapter gives it the other
    # Submodules that keep their pretrained weights. They are not trained, and no weights file holds them.
    frozen: tuple[str, ...] = ()

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        """Return the inputs under these resolved options. Override it if an option adds or removes one."""
        return frozenset(cls.info.inputs)

    @classmethod
    def pretrained_for(cls, options: Mapping[str, Any]) -> Pretrained | None:
        """Return `info.pretrained`. Override it if one of these resolved options chooses the weights."""
        return cls.info.pretrained

    @classmethod
    def trained_for(cls, options: Mapping[str, Any]) -> bool:
        """Return `info.trained`. Override it if one of these resolved options decides that."""
        return cls.info.trained

    def load_pretrained(self) -> None:
        """It runs before training, and before predicting if the method is untrained or partly `frozen`."""

    def convert_checkpoint(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """Translate a weights file that the user names, such as the authors' own, to this module's keys."""
        return state


def is_built_in(method: type[Method]) -> bool:
    """Say whether it ships with amodalbench. Such a method reads nothing that its keys do not cover."""
    return method.__module__.partition(".")[0] == "amodalbench_methods"
