"""What a plugin says about itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from torch import nn

Task = Literal["completion", "detection"]
Input = Literal["rgb", "visible_box", "visible_mask", "category", "neighbours", "flow", "intrinsics"]


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    name: str  # the entry point's name
    title: str  # as tables print it
    version: int  # raise it whenever the same config would give another output
    citation: str
    inputs: Collection[Input]  # at test time
    reconstruction: bool = False  # rebuilt without the authors' code
    # Settings by tier, or a YAML file of them: see `amodalbench.experiments.settings`.
    config: Mapping[str, Any] | Path = field(default_factory=dict)


class Method(nn.Module):
    """The base of the three kinds of plugin: `Rule`, `CompletionNetwork` and `MaskHead`.

    The constructor's keyword arguments are the method's options, set under `model` in its config. Arguments
    with the following names are filled in by the harness instead:

    - `num_classes`: how many categories the training set has;
    - `crop` and `backbone`, for a completion network: the run's `Crop` and `Backbone` settings;
    - `in_channels` and `roi_size`, for a mask head: C and S of its features.
    """

    info: ClassVar[MethodInfo]
    task: ClassVar[Task]  # the task it was made for; an adapter gives it the other

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        """The inputs under these resolved options. Override it if an option adds or removes one."""
        return frozenset(cls.info.inputs)

    def load_pretrained(self) -> None:
        """Called once before training, and never before loading trained weights."""

    def convert_checkpoint(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """Translate a weights file that the user names, such as the authors' own, to this module's keys."""
        return state
