"""Log which files each piece of code outside the harness opens, lists or imports.

Python reports these through an audit hook. Importing this module installs the hook, since a plugin may
already read files as it is imported. `amodalbench.runs.code` uses the log to tell when a result is stale.
"""

import os
import sys
from collections import defaultdict
from functools import wraps
from typing import Any, NamedTuple

import cv2

from amodalbench.files import Stamp, stamps

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "exec"})


class Opened(NamedTuple):
    stamp: Stamp  # of the file, when it was last opened
    once: bool  # at import, so that this process will not see a later change


LOG: defaultdict[str, dict[str, Opened]] = defaultdict(dict)
"""By the source file of the code that did it, and then by the path as that code gave it."""

IMPORTED: dict[str, Stamp] = {}
"""Each module's file, as it was when it was last loaded."""


def is_harness(module: str) -> bool:
    """Methods are built from `amodalbench.nn`, so its blocks count as their code and not as the harness."""
    is_block = module.startswith("amodalbench.nn.") and module != "amodalbench.nn.pretrained"
    return module.partition(".")[0] == "amodalbench" and not is_block


def _log(event: str, arguments: tuple[Any, ...], caller: Any = None) -> None:
    if event not in _EVENTS:
        return
    frame = caller or sys._getframe().f_back
    if event == "exec":
        path = getattr(arguments[0], "co_filename", "<string>")
    else:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or frame is None or frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        path = arguments[0]
    if not isinstance(path, str | bytes | os.PathLike):  # a file that is open already
        return
    readers, once = [], event == "exec"
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if is_harness(module) and not module.startswith("amodalbench.nn."):
            break
        if frame.f_code.co_name == "<module>":  # what a module reads as it loads is not its importer's
            readers, once = [frame.f_code.co_filename], True
            break
        readers.append(frame.f_code.co_filename)
        frame = frame.f_back
    name = os.fsdecode(path)
    (stamp,) = stamps([name])
    if event == "exec":
        IMPORTED[name] = stamp
    for reader in readers:
        LOG[reader][name] = Opened(stamp, once)


@wraps(cv2.imread)
def _imread(filename: Any, *arguments: Any, **options: Any) -> Any:
    _log("open", (filename, "r", os.O_RDONLY), sys._getframe(1))
    return _imread.__wrapped__(filename, *arguments, **options)


sys.addaudithook(_log)
cv2.imread = _imread  # OpenCV opens files without telling Python
