import csv
import io
import json

import pytest

from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs.plan import make_plan
from amodalbench.store.request import Request
from amodalbench.tables.published import published
from amodalbench.tables.reproducing import plan_runs
from amodalbench.tables.spec import load_table, table_names

SMOKE = ("--tier", "smoke")
BASELINES = ("eoras-1", *SMOKE, "--row", "vm", "--row", "convex")


def cells(cli, *words):
    status, out, err = cli(*words, "--format", "json")
    assert status == 0, err
    return json.loads(out)


def test_every_published_value_has_its_cell_and_is_never_shown_as_measured(cli, work):
    found = {}
    for table in {table for table, *_ in published()}:
        for cell in cells(cli, "table", table, "--tier", "paper"):
            assert cell["measured"] is None
            if cell["published"] is not None:
                found[table, cell["dataset"], cell["row"], cell["metric"]] = cell["published"]
    assert found == {key: each.value for key, each in published().items()}
    assert len(found) == 243


def test_runs_that_tables_share_train_once(work):
    def trainings(*names):
        runs = plan_runs(each for name in names for each in load_table(name).requests("smoke"))
        return {step.key for plan in runs.todo for step in plan.trainings}

    first = trainings("eoras-1")
    extra = {name: len(trainings(name) - first) for name in ("demo", *(f"eoras-{n}" for n in range(2, 7)))}
    assert extra == {"demo": 0, "eoras-2": 6, "eoras-3": 10, "eoras-4": 8, "eoras-5": 0, "eoras-6": 2}


def test_a_table_fills_in_as_runs_finish(cli, work):
    assert {cell["status"] for cell in cells(cli, "table", *BASELINES)} == {"not run"}
    assert "6 run(s); 0 cached" in cli("reproduce", *BASELINES, "--dry-run")[1]
    measured = cells(cli, "reproduce", *BASELINES)
    assert measured == cells(cli, "table", *BASELINES)
    assert [{**cell, "cached": True} for cell in measured] == cells(cli, "reproduce", *BASELINES)
    assert "0 run(s); 6 cached" in cli("reproduce", *BASELINES, "--dry-run")[1]
    first = measured[0]
    assert (first["dataset"], first["published_on"], first["published"]) == ("orbit-simple", "MOVi-B", 59.19)
    assert first["generated"] is True
    shipped = cells(cli, "table", "demo")[0]  # a smoke set has too few videos for an interval
    assert shipped["interval"][0] < shipped["measured"] < shipped["interval"][1]
    rows = list(csv.DictReader(io.StringIO(cli("table", *BASELINES, "--format", "csv")[1])))
    assert [float(row["measured"]) for row in rows] == [cell["measured"] for cell in measured]
    best = max(cell["measured"] for cell in measured[:4] if cell["metric"] == "mIoU_full")
    assert rf"\textbf{{{best:.2f}}}" in cli("table", *BASELINES, "--format", "latex")[1]


def test_a_new_method_version_makes_its_cells_stale(cli, work, monkeypatch):
    cells(cli, "reproduce", *BASELINES)
    convex = get_method("convex")
    monkeypatch.setattr(convex, "info", type(convex.info)(**{**vars(convex.info), "version": 99}))
    after = {
        (cell["row"], cell["stale"], cell["measured"] is None) for cell in cells(cli, "table", *BASELINES)
    }
    assert after == {("VM", False, False), ("Convex", True, True)}


def test_a_predictions_file_can_be_a_row(cli):
    cells(cli, "reproduce", *BASELINES)
    path = make_plan(Request(method="convex", test="orbit-simple", tier="smoke")).prediction.path
    shown = cells(cli, "table", *BASELINES, "--dataset", "MOVi-B", "--add-file", "Mine", "orbit-simple", path)
    values = {(cell["row"], cell["metric"]): cell["measured"] for cell in shown}
    assert values["Mine", "mIoU_occ"] == values["Convex", "mIoU_occ"] > 0
    assert shown[-1]["status"] == "rescored"


def test_one_failed_run_stops_no_other(cli, work, monkeypatch):
    monkeypatch.setattr(get_method("vm"), "complete", lambda self, track: 1 / 0)
    status, out, err = cli("reproduce", *BASELINES, "--format", "json")
    assert status == 1
    assert "3 of 6 run(s) failed" in err
    assert {(cell["row"], cell["status"]) for cell in json.loads(out)} == {
        ("VM", "not run"),
        ("Convex", "run"),
    }


def test_paper_runs_without_the_data_say_what_to_download(cli, work):
    status, _, err = cli("reproduce", "eoras-3", "--tier", "paper")
    assert status == 2
    assert "data download movi-b" in err


@pytest.mark.slow
@pytest.mark.parametrize("table", table_names())
def test_every_table_runs_at_smoke(cli, table):
    measured = cells(cli, "reproduce", table, *SMOKE)
    spec = load_table(table)
    missing = {cell["row"] for cell in measured if cell["measured"] is None}
    assert missing == {row.name for row in spec.rows if not row.method or row.download}
    if spec.every_method:
        assert {cell["row"] for cell in measured} >= set(method_names()) - set(spec.without)


def test_a_selection_skips_the_tables_that_lack_it(cli, work):
    words = ("reproduce", "eoras-1", "eoras-2", "aisformer-3", *SMOKE, "--dry-run")
    status, out, _ = cli(*words, "--dataset", "street", "--row", "convex")
    assert (status, out.splitlines()[:-1]) == (0, ["predict  convex on street"])
    status, _, err = cli(*words, "--dataset", "street", "--dataset", "stret")
    assert status == 2 and "the tables have no dataset 'stret'" in err
    status, _, err = cli(*words, "--dataset", "tabletop", "--row", "convex")
    assert status == 2 and "no cell is left" in err
