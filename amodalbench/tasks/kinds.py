"""List every adapter. A new kind of method takes one class, and its name here."""

from amodalbench.plugins.info import Method, Task
from amodalbench.tasks.adapter import Adapter
from amodalbench.tasks.completion.adapters import HeadOnCropsAdapter, NetworkAdapter, RuleAdapter
from amodalbench.tasks.detection.adapters import HeadInDetectorAdapter, WholeDetectorAdapter

ADAPTERS: tuple[type[Adapter], ...] = (
    RuleAdapter,
    NetworkAdapter,
    HeadOnCropsAdapter,
    HeadInDetectorAdapter,
    WholeDetectorAdapter,
)


def find_adapter(method: type[Method], task: Task) -> type[Adapter] | None:
    """Return None if the method can't do the task by itself."""
    return next((each for each in ADAPTERS if each.task == task and issubclass(method, each.kind)), None)
