"""`amodalbench new-method`."""

import argparse
import re
import shlex
from pathlib import Path

from amodalbench.errors import BadInput
from amodalbench.files import write_atomic

CLASS_NAMES = {"rule": "Completer", "network": "Network", "head": "Head"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="NAME", type=Path, help="the method's name, and the folder to write"
    )
    parser.add_argument(
        "--kind",
        choices=CLASS_NAMES,
        default="network",
        help="a method without weights, a trained completion network (the default), or a mask head",
    )


def run(args: argparse.Namespace) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from amodalbench.plugins.registry import method_names

    folder, name = args.folder, args.folder.resolve().name
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?", name):
        raise BadInput(
            f"{name!r} can't name a method. Use up to 64 ASCII letters and digits, with any of - _ . between "
            "them, such as my-net. The title that tables print can be any text."
        )
    if taken := [each for each in method_names() if _module(each) == _module(name)]:
        raise BadInput(f"a method named {taken[0]!r} is installed already; choose another name")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} exists and is not an empty folder; nothing was written")
    module = _module(name)
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"src/{module}/__init__.py": f"{args.kind}.py",
        f"tests/test_{module}.py": "test.py",
    }
    templates = Environment(
        loader=PackageLoader("amodalbench"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    values = {"name": name, "module": module, "class_name": CLASS_NAMES[args.kind]}
    for path, template in files.items():
        write_atomic(folder / path, templates.get_template(f"{template}.jinja").render(values).encode())
    # pip takes a bare name for a package on PyPI.
    place = str(folder) if folder.is_absolute() else f"./{folder}"
    print(
        f"Wrote {folder}. The method is in {folder / 'src' / module / '__init__.py'}. Next:\n"
        f"  pip install -e {shlex.quote(place + '[test]')}\n"
        f"  pytest {shlex.quote(place)}\n"
        f"  amodalbench run {name} orbit-simple --task completion"
    )


def _module(name: str) -> str:
    """The prefix makes a name such as `class`, `3d` or `torch` importable, and shadows nothing."""
    return "amodal_" + re.sub(r"[-_.]+", "_", name).lower()
