"""Methods are found through entry points, the built-in ones exactly as an outsider's."""

from importlib.metadata import entry_points

from mmengine.registry import Registry

from amodalbench.errors import BadInput
from amodalbench.plugins.completion import CompletionNetwork, Rule
from amodalbench.plugins.detection import MaskHead, WholeDetector
from amodalbench.plugins.info import Method, MethodInfo
from amodalbench.plugins.inputs import INPUTS

GROUP = "amodalbench.methods"
KINDS = (Rule, CompletionNetwork, MaskHead, WholeDetector)

# A script can also add a method with `METHODS.register_module(name, module=cls)`.
METHODS = Registry("method", scope="amodalbench")


def method_names() -> list[str]:
    return sorted({*entry_points(group=GROUP).names, *METHODS.module_dict})


def get_method(name: str) -> type[Method]:
    """Import this one plugin, so that a broken one stops nothing else."""
    if name not in METHODS.module_dict:
        points = entry_points(group=GROUP, name=name)
        if not points:
            raise BadInput(f"unknown method {name!r}; installed: {', '.join(method_names())}")
        if len(targets := sorted({point.value for point in points})) > 1:
            raise BadInput(f"several plugins are named {name!r}: {' and '.join(targets)}. Rename one.")
        try:
            method = points[name].load()
            _validate(name, method)
        except (Exception, SystemExit) as error:  # a plugin's import can raise anything
            raise BadInput(
                f"the plugin {name!r} ({targets[0]}) is broken: {type(error).__name__}: {error}"
            ) from error
        METHODS.register_module(name, module=method)
    return METHODS.module_dict[name]


def all_methods() -> tuple[dict[str, type[Method]], dict[str, str]]:
    """Return the plugins that load, and what is wrong with each of the others."""
    working, broken = {}, {}
    for name in method_names():
        try:
            working[name] = get_method(name)
        except BadInput as error:
            broken[name] = str(error)
    return working, broken


def _validate(name: str, method: object) -> None:
    if not (isinstance(method, type) and issubclass(method, KINDS)):
        raise TypeError("it must be a subclass of Rule, CompletionNetwork, MaskHead or WholeDetector")
    if not isinstance(getattr(method, "info", None), MethodInfo):
        raise TypeError("it must have `info = MethodInfo(...)`")
    if method.info.name != name:
        raise ValueError(f"its info.name is {method.info.name!r}, which differs from its entry point")
    if unknown := set(method.info.inputs) - set(INPUTS):
        raise ValueError(f"unknown inputs {sorted(unknown)}; choose from {', '.join(INPUTS)}")
