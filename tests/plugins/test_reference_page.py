"""docs/plugins.md names the whole contract, and its examples work as printed."""

import ast
import re
import runpy
from pathlib import Path

import pytest
from safetensors.torch import save_file
from torchvision.models import squeezenet1_1

from amodalbench import plugins
from amodalbench.plugins.registry import METHODS
from amodalbench.testing import CHECKS, conform

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "plugins.md").read_text()


def test_every_public_name_is_on_the_page():
    code = " ".join(re.findall(r"`([^`\n]+)`", PAGE))
    assert [name for name in plugins.__all__ if not re.search(rf"\b{name}\b", code)] == []


def test_the_built_in_methods_import_only_what_the_page_documents():
    imported = set()
    for file in (ROOT / "methods").rglob("*.py"):
        if file.name not in ("remake.py", "drawn.py"):  # these make Silhouette's weights, and are no plugin
            nodes = [
                node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)
            ]
            imported |= {node.module for node in nodes if (node.module or "").startswith("amodalbench.")}
    public = set(re.findall(r"`(amodalbench\.(?:plugins|nn[.\w]*))`", PAGE))
    assert imported - public == set() and "amodalbench.plugins" in imported


@pytest.mark.parametrize("name", ["Prompted", "LowerIsNearer"])
@pytest.mark.parametrize("task", ["completion", pytest.param("detection", marks=pytest.mark.slow)])
def test_an_example_conforms(name, task, tmp_path, monkeypatch):
    (code,) = (
        each for each in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if f"class {name}(" in each
    )
    (tmp_path / "example.py").write_text(code)
    save_file(squeezenet1_1().features[:5].state_dict(), tmp_path / "encoder.safetensors")
    method = runpy.run_path(str(tmp_path / "example.py"))[name]
    monkeypatch.setitem(METHODS.module_dict, method.info.name, method)
    for check in CHECKS:
        conform(method.info.name, check, task, tmp_path)
