"""`reproduce` runs here, `table` only reads, and neither passes an outdated number off as current."""

import json
import os
import subprocess
import sys

import pytest

from amodalbench.plugins import MethodInfo
from amodalbench.plugins.registry import METHODS, get_method
from amodalbench.store.request import Request
from amodalbench.tables.lookup import index_entry

RULES = ("demo", "--tier", "smoke", "--row", "vm", "--row", "convex")
PLUGIN = """
from amodalbench.plugins import MethodInfo
from amodalbench_methods.{module} import {base}

class Mine({base}):
    info = MethodInfo(name="mine", title="Mine", version=1, citation="None", inputs={{"visible_mask"}})
    edits = {edits}
"""
TABLE = """
import sys
from amodalbench.cli.main import main
main(["table", *sys.argv[1:], "--format", "json"])
sys.exit(3 if {"torch", "amodalbench_methods", "my_rule"} & set(sys.modules) else 0)
"""


def cells(cli, *words):
    status, out, err = cli(*words, "--format", "json")
    assert status == 0, err
    return json.loads(out)


def in_new_process(*words):
    """The cells, whether torch or a plugin was imported, and standard error."""
    done = subprocess.run([sys.executable, "-c", TABLE, *words], capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout), done.returncode == 3, done.stderr


@pytest.fixture
def shipped(cli, work, tmp_path, monkeypatch):
    """The rules of `demo`, published at `smoke`; and then an empty work folder."""
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(tmp_path / "results"))
    monkeypatch.setattr("amodalbench.gate.publishing.RESULT_TIERS", ("smoke",))
    monkeypatch.setattr("amodalbench.gate.publishing.table_names", lambda: ["demo"])
    monkeypatch.setattr("amodalbench.gate.publishing.judge_all", lambda tier, store: [])
    cells(cli, "reproduce", *RULES)
    assert cli("publish", "demo")[0] == 0
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "clone"))


def test_a_shipped_table_needs_neither_torch_nor_a_plugin(work):
    shown, imported, _ = in_new_process("eoras-1")
    assert not imported
    assert all(cell["shipped"] and cell["measured"] is not None for cell in shown)


def test_reproduce_runs_what_is_shipped_and_shows_the_distance(cli, shipped):
    status, out, err = cli("reproduce", *RULES)
    assert status == 0
    assert err.index("Results shipped with") < err.index("Expected time") < err.index("by at most 0.00")
    assert "Measured with" in out and "shipped" not in out and "cached" not in err
    assert "2 are cached" in cli("reproduce", *RULES)[2]


def test_no_shipped_value_stands_in_for_a_broken_method(cli, shipped, monkeypatch):
    monkeypatch.setattr(get_method("convex"), "complete", lambda self, track: 1 / 0)
    status, out, _ = cli("reproduce", *RULES, "--format", "json")
    assert status == 1
    assert {cell["row"] for cell in json.loads(out) if cell["measured"] is None} == {"Convex"}


def test_an_added_row_has_its_own_settings_and_the_rivals_stay_shipped(cli, shipped):
    words = ("reproduce", *RULES, "--add", "convex", "--add-set", "model.confine=true")
    shown = {cell["label"]: cell for cell in cells(cli, *words)}
    added = shown.pop("Convex (model.confine=True)")
    assert not added["shipped"] and added["measured"] != shown["Convex"]["measured"]
    assert all(cell["shipped"] for cell in shown.values())
    for form in ("md", "latex"):
        assert "Our run; the other results ship with amodalbench" in cli(*words, "--format", form)[1]


def test_the_index_never_answers_for_an_outside_plugin(work, monkeypatch):
    info = MethodInfo(name="mine", title="Mine", version=1, citation="-", inputs={"visible_mask"})
    monkeypatch.setitem(METHODS.module_dict, "mine", type("Mine", (get_method("vm"),), {"info": info}))
    assert index_entry(Request(method="vm", test="tabletop", tier="smoke"))
    assert not index_entry(Request(method="mine", test="tabletop", tier="smoke"))


def test_a_tables_setting_applies_to_the_rows_that_read_it(cli, work):
    shown = cells(cli, "reproduce", *RULES, "--set", "model.confine=true")
    assert {cell["row"]: cell["changes"] for cell in shown} == {"VM": "", "Convex": "model.confine=True"}
    status, _, err = cli("reproduce", *RULES, "--set", "train.steps=3")
    assert status == 2 and "no row of demo reads train.steps" in err


def test_a_row_can_name_weights_and_says_what_they_were_trained_on(cli, tmp_path):
    err = cli("run", "bilstm", "orbit-simple", "--tier", "smoke")[2]
    weights = next(line for line in err.splitlines() if line.startswith("weights: ")).removeprefix(
        "weights: "
    )
    spec = {"title": "T", "task": "completion", "metrics": ["mIoU_full"], "columns": [{"official": "street"}]}
    spec |= {"train": "tabletop", "rows": [{"name": "Given", "method": "bilstm", "weights": weights}]}
    spec["rows"].append({"name": "Rule", "method": "vm"})
    (path := tmp_path / "given.yaml").write_text(json.dumps(spec))
    given, rule = cells(cli, "reproduce", path, "--tier", "smoke")
    assert (given["status"], given["trained_on"], rule["trained_on"]) == ("rescored", "orbit-simple", "")


def test_the_real_table_prints_without_its_samples_and_takes_the_official_sets(cli, work):
    shown = cells(cli, "table", "real-completion")
    assert {cell["dataset"] for cell in shown} >= {"lm-o-sample", "cocoa-sample"}
    assert {cell["trained_on"] for cell in shown if cell["row"] == "PCNet"} == {"pasted-coco"}
    status, _, err = cli("reproduce", "real-completion", "--dataset", "cocoa", "--row", "vm")
    assert status == 2 and "cocoa:test needs" in err


@pytest.mark.slow
def test_an_own_record_is_stale_once_its_code_is_edited(work, tmp_path, monkeypatch):
    base = get_method("convex")
    module = base.__module__.removeprefix("amodalbench_methods.")
    (info := tmp_path / "my_rule-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-rule\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[amodalbench.methods]\nmine = my_rule:Mine\n")
    (source := tmp_path / "my_rule.py").write_text(PLUGIN.format(module=module, base=base.__name__, edits=0))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    words = ("demo", "--tier", "smoke", "--add", "mine", "--row", "mine")
    subprocess.run(
        [sys.executable, "-m", "amodalbench", "reproduce", *words], check=True, capture_output=True
    )
    assert in_new_process(*words)[0][0]["measured"] is not None
    source.write_text(PLUGIN.format(module=module, base=base.__name__, edits=10))
    shown, _, err = in_new_process(*words)
    assert (shown[0]["measured"], shown[0]["stale"]) == (None, True)
    assert "is stale: the code changed" in err
