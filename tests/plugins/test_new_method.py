"""`new-method`'s projects, and the tutorial that starts from one."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

from amodalbench.plugins.registry import METHODS
from amodalbench.runs.code import code_digest
from amodalbench.testing import CHECKS, TASKS, conform

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def declared(project):
    """The name and the class that the project's entry point gives, without installing it."""
    metadata = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    ((name, target),) = metadata["entry-points"]["amodalbench.methods"].items()
    module, class_name = target.split(":")
    assert module.isidentifier()
    assert not metadata["dependencies"]  # pip would look for amodalbench on PyPI
    return name, runpy.run_path(project / "src" / module / "__init__.py")[class_name]


@pytest.mark.parametrize("name", ["my-net", "class", "3d", "torch", "methods", "Net.v2_b", "x"])
def test_an_awkward_name_makes_a_valid_project(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("new-method", name)
    entry, method = declared(tmp_path / name)
    assert (status, entry, method.info.name) == (0, name, name)
    assert f"pip install -e './{name}[test]'" in out


@pytest.mark.parametrize("name", ["eoras", "Mask_RCNN", "my net", "a<b", "net-", "né", "x" * 65])
def test_a_taken_or_impossible_name_is_refused(name, cli, tmp_path):
    status, _, err = cli("new-method", tmp_path / name)
    assert status == 2
    assert "installed already" in err or "can't name" in err
    assert not list(tmp_path.iterdir())


def test_only_a_new_or_empty_folder_is_written(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    assert cli("new-method", tmp_path / "mine")[0] == 0
    (tmp_path / "mine" / "README.md").write_text("my notes")
    assert cli("new-method", tmp_path / "mine")[0] == 2
    assert (tmp_path / "mine" / "README.md").read_text() == "my notes"


def test_an_edit_to_a_new_project_changes_its_key(cli, tmp_path):
    cli("new-method", tmp_path / "mine")
    before = code_digest(declared(tmp_path / "mine")[1])
    source = tmp_path / "mine/src/amodal_mine/__init__.py"
    source.write_text(source.read_text().replace("ReLU", "GELU"))
    assert code_digest(declared(tmp_path / "mine")[1]) != before


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rule", "network", "head"])
def test_each_template_conforms(kind, cli, tmp_path, monkeypatch):
    cli("new-method", tmp_path / "mine", "--kind", kind)
    monkeypatch.setitem(METHODS.module_dict, *declared(tmp_path / "mine"))
    for task in TASKS:
        for check in CHECKS:
            conform("mine", check, task, tmp_path / "scratch")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="runs the tutorial's commands in bash")
def test_the_tutorial_leads_from_an_empty_folder_to_a_latex_row(tmp_path):
    # A new environment that sees this one's packages, so that pip changes nothing here.
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    python = shlex.quote(str(tmp_path / "env/bin/python"))
    script = [
        f'pip() {{ {python} -m pip "$@" --no-index --no-build-isolation; }}',
        f'pytest() {{ {python} -m pytest "$@"; }}',
        'amodalbench() { case $1 in reproduce|report) set -- "$@" --tier smoke;; esac; '
        f'{python} -m amodalbench "$@"; }}',
    ]
    text = TUTORIAL.read_text()
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            assert code.count("\n") < 40
            code = f"cat > {re.search(r'Put this in `(.+?)`', text)[1]} <<'END'\n{code}END"
        script.append(code)
    (folder := tmp_path / "empty").mkdir()
    environment = {key: value for key, value in os.environ.items() if key != "AMODALBENCH_WORK"}
    done = subprocess.run(
        ["bash", "-ec", "\n".join(script)], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(CHECKS) * len(TASKS)} passed" in done.stdout
    latex = (folder / "table.tex").read_text()
    for label in ("Dilated net (ours)", "EoRaS", "Convex"):
        assert re.search(rf"^{re.escape(label)}.*? & [^&]+ & (\\textbf{{)?\d+\.\d\d", latex, re.MULTILINE)
    cited = re.findall(r"\\cite\{(.+?)\}", latex)
    assert cited and all(f"{{{key}," in (folder / "refs.bib").read_text("utf-8") for key in cited)
    assert 'alt="Dilated net (ours)"' in (folder / "report.html").read_text()
    assert not list(Path(sys.prefix).glob("lib/python*/site-packages/*amodal_my_net*"))
