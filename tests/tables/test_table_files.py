"""A table shows what its file and options seem to say, or is refused."""

import json
import shutil

import pytest

from amodalbench.files import configs_dir
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import load_table

HEAD = "title: Mine\ntask: completion\nmetrics: [mIoU_occ]\n"
COLUMN = "columns: [{official: orbit-simple}]\n"


@pytest.fixture
def table(cli, tmp_path):
    def show(text, *words, name="mine.yaml"):
        (tmp_path / name).write_text(HEAD + text)
        return cli("table", tmp_path / name, *words)

    return show


def cells(cli, *words):
    status, out, err = cli("table", *words, "--format", "json")
    assert status == 0, err
    return json.loads(out)


def test_rows_are_compared_on_the_seeds_that_they_share(cli, work):
    """PP leaves mIoU_occ as it is. EoRaS has several seeds and +PP one, which must not look like a gain."""
    words = ("eoras-6", "--dataset", "orbit-simple", "--metric", "mIoU_occ")
    shown = {cell["row"]: cell for cell in cells(cli, *words)}
    assert shown["+PP"]["measured"] == pytest.approx(shown["EoRaS"]["measured"], abs=1e-9)
    recorded = find_records(next(load_table("eoras-6").requests("mini")), Store(), use_index=True).records
    assert cells(cli, *words, "--row", "EoRaS")[0]["seeds"] == len(recorded) > shown["EoRaS"]["seeds"]


def test_rules_and_rows_not_run_take_no_seed_away(table, work):
    rows = "rows:\n- {name: A, method: eoras}\n- {name: B, method: vm}\n"
    rows += "- {name: C, method: eoras, set: {model.slots: 3}}"
    seeds = [cell["seeds"] for cell in json.loads(table(COLUMN + rows, "--format", "json")[1])]
    assert seeds[0] >= 3 and seeds[1:] == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            COLUMN + "rows:\n  - name: A\n    method: vm\n    name: B\n    method: convex",
            "line 8 repeats the key 'name'",
        ),
        (COLUMN + "rows: [{name: A, method: vm}, {name: A, method: convex}]", "two rows are named 'A'"),
        ("columns: [{name: X, official: street}, {name: X, official: tabletop}]", "two columns are named"),
        (COLUMN + "rows: [{name: A, predictions: {orbit: a.json}}]", "has predictions for 'orbit'"),
        (
            COLUMN + "rows: [{name: A, method: vm, predictions: {orbit-simple: a.json}}]",
            "can't have `method`",
        ),
        (
            COLUMN + "set: {model.slots: 4}\nrows: [{name: A, method: eoras, set: {model: {slots: 16}}}]",
            "is defined by model.slots",
        ),
        ("columns: [{name: X}]", "a column needs"),
        (COLUMN + "train: {generated: street}", "`train` needs `official`"),
        (COLUMN + "quotes: eoras-7", "choose from aisformer-1"),
        (COLUMN + "rows: [{name: A, method: eorass}]", "eorass"),
        (COLUMN + "rows: [{name: A, method: eoras, set: {model.slot: 4}}]", "no option model.slot"),
    ],
)
def test_an_ambiguous_file_is_refused(table, text, message):
    status, _, err = table(text)
    assert status == 2
    assert message in err


def test_yaml_anchors_may_be_overridden(table):
    rows = "rows:\n  - &first {name: A, method: vm}\n  - {<<: *first, name: B}"
    assert [cell["row"] for cell in json.loads(table(COLUMN + rows, "--format", "json")[1])] == ["A", "B"]


@pytest.mark.parametrize(
    ("own", "given"),
    [
        ("model.slots: 16", "model={slots: 32}"),
        ("model: {slots: 16}", "model.slots=32"),
        ("train.epochs: 5", "train.steps=9"),
    ],
)
def test_set_cannot_belie_a_label_in_another_spelling(table, own, given):
    status, _, err = table(COLUMN + f"rows: [{{name: A, method: eoras, set: {{{own}}}}}]", "--set", given)
    assert status == 2 and "is defined by" in err


def test_a_column_without_an_official_set_is_left_out_at_paper(cli):
    for tier, datasets in (("mini", {"ycb-v-masks", "ycb-v-clips"}), ("paper", {"ycb-v"})):
        assert {cell["dataset"] for cell in cells(cli, "real-video", "--tier", tier)} == datasets


def test_nested_settings_add_up(table, cli, tmp_path):
    text = COLUMN + "set: {model: {bev: false}}\nrows: [{name: A, method: eoras, set: {model: {slots: 16}}}]"
    assert table(text)[0] == 0
    (request,) = load_table(str(tmp_path / "mine.yaml")).requests("mini")
    options = make_plan(request).prediction.adapter.settings.model
    assert (options["slots"], options["bev"]) == (16, False)
    assert (
        "no option model.typo"
        in cli("run", "vm", "street", "--set", "model={typo: 1}", "--set", "model={}")[2]
    )


def test_published_values_follow_the_content_and_not_the_files_name(cli, table, tmp_path):
    copy = shutil.copy(configs_dir() / "tables/eoras-1.yaml", tmp_path / "ours.yaml")
    first = cells(cli, copy, "--tier", "paper")[0]
    assert (first["published"], first["protocol"]) == (59.19, "eoras")
    text = "columns: [{name: MOVi-B, official: movi-b}]\nrows: [{name: VM, method: convex}]"
    (other,) = json.loads(table(text, "--tier", "paper", "--format", "json", name="eoras-1.yaml")[1])
    assert (other["published"], other["protocol"]) == (None, "standard")


def test_rows_are_known_by_their_printed_labels_and_not_added_twice(cli):
    assert {it["row"] for it in cells(cli, "aisformer-1", "--row", "ASN resnet-small")} == {"ASN R50"}
    assert {it["row"] for it in cells(cli, "unified-detection", "--row", "Mask R-CNN")} == {"mask-rcnn"}
    assert cells(cli, "demo", "--add", "eoras") == cells(cli, "demo")
    assert {it["row"] for it in cells(cli, "demo", "--add", "pcnet", "--row", "PCNet")} == {"pcnet"}


def test_captions_say_what_was_measured(cli, work):
    assert "No row has been run" in cli("table", "eoras-1", "--tier", "paper")[1]
    latex = cli("table", "demo", "--format", "latex")[1]
    for words in ("Results shipped", "generated scenes", "the small ones", "Training data: Orbit-Simple"):
        assert words in latex
    assert "small" not in cli("table", "demo", "--row", "vm", "--row", "convex")[1]
    line = cli("table", "eoras-1", "--format", "csv")[1].splitlines()[1]
    assert line.startswith("eoras-1,mini,orbit-simple,VM,mIoU_full,")


def test_a_file_for_the_stand_in_cannot_bear_the_official_name(cli, work):
    adding = ("table", "eoras-1", "--add-file", "Mine", "MOVi-B", "mine.json")
    assert "no dataset 'MOVi-B'" in cli(*adding)[2]
    assert "no dataset" not in cli(*adding, "--tier", "paper")[2]


def test_one_label_cannot_have_two_files_for_one_dataset(cli, work):
    words = [word for file in ("a.json", "b.json") for word in ("--add-file", "Mine", "orbit-simple", file)]
    status, _, err = cli("table", "demo", *words)
    assert status == 2 and "'Mine' is given two files for orbit-simple" in err


def test_a_metric_of_another_task_is_refused(cli, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(HEAD.replace("mIoU_occ", "mIoU_occ, AP") + COLUMN)
    status, _, err = cli("table", path, "--add", "vm")
    assert status == 2 and "no metric 'AP'" in err
