"""Tables that a paper could use as they are, and what must never get into one."""

import json
import re
import shutil
import subprocess
from collections import Counter

import pytest
from official_layouts import write_official

from amodalbench.files import configs_dir, read_yaml
from amodalbench.report.layout import lay_out
from amodalbench.report.rows import PrintedRow, file_notes
from amodalbench.report.text import FORMATS
from amodalbench.runs.plan import make_plan
from amodalbench.scoring.notes import Note, merge
from amodalbench.store.record import Store, write_record
from amodalbench.store.request import Request
from amodalbench.tables.cells import fill
from amodalbench.tables.published import protocols, published
from amodalbench.tables.selection import AddedMethod
from amodalbench.tables.spec import load_table, table_names

CONVEX = ("eoras-1", "--tier", "paper", "--dataset", "movi-b", "--row", "convex")


def latex(cli, *words):
    status, out, err = cli("table", *words, "--format", "latex")
    assert status == 0, err
    return out


def rows(source):
    """The cells of each line below the header, without their markup."""
    body = source.partition(r"\midrule")[2].partition(r"\bottomrule")[0]
    body = re.sub(r"\\phantom\{0+\}|\\rlap\{.*?\}\}|\\textbf\{|\\textit\{|\\midrule\n", "", body)
    lines = (line.strip() for line in body.split(r"\\"))
    return [[cell.strip(" }") for cell in line.split(" & ")] for line in lines if " & " in line]


@pytest.mark.parametrize("name", sorted(protocols()))
def test_a_published_table_is_one_float_with_each_number_in_its_place(cli, name):
    source = latex(cli, name, "--published")
    assert len(re.findall(r"\\begin\{table\*?\}", source)) == source.count(r"\label{") == 1
    assert "not run" not in source and r"\textbf" in source and r"\cite{" in source
    values = [each for each in published().values() if each.table == name]
    columns = list(dict.fromkeys((each.dataset, each.metric) for each in values))
    columns.sort(key=lambda column: source.index(f"{{c}}{{{column[0]}}}"))
    expected = {each.row: dict.fromkeys(columns) for each in values}
    for each in values:
        expected[each.row][each.dataset, each.metric] = each.value
    shown = [tuple(None if it == "--" else float(it) for it in row[-len(columns) :]) for row in rows(source)]
    assert Counter(shown) == Counter(tuple(row.values()) for row in expected.values())
    assert not any(each.remark and each.remark in source for each in values)


def test_switches_are_ticks(cli):
    assert [row[:3].count(r"\checkmark{") for row in rows(latex(cli, "eoras-2", "--published"))] == [
        0,
        2,
        2,
        3,
    ]


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "bibtex", "pdftotext"])), reason="needs TeX")
def test_they_compile_in_two_columns_with_their_citations(cli, tmp_path):
    (bib := tmp_path / "refs.bib").write_text(mine := "@misc{mine, title={Mine}}\n")
    names = [*protocols(), "later-completion"]
    body = "\\clearpage\n".join(latex(cli, name, "--published", "--bibtex", bib) for name in names)
    assert bib.read_text("utf-8").startswith(mine)
    (tmp_path / "p.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        + "\n"
        + body
        + r"\bibliographystyle{plain}\bibliography{refs}\end{document}",
        "utf-8",
    )
    compiling = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "p"]
    for command in (compiling, ["bibtex", "p"], compiling, compiling, ["pdftotext", "-layout", "p.pdf"]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-1500:]
    log = (tmp_path / "p.log").read_text(errors="replace").partition("p.bbl")[0]
    assert "Overfull" not in log and "undefined" not in log
    printed = Counter(map(float, re.findall(r"\d+\.\d+", (tmp_path / "p.txt").read_text("utf-8"))))
    assert printed >= Counter(each.value for each in published().values())


def test_notes_on_what_is_not_shown_stay_out(cli, work):
    assert "fourth channel" in latex(cli, "eoras-6", "--published")
    assert "fourth channel" not in latex(cli, "eoras-6", "--published", "--row", "+PP")
    assert "AR1" not in latex(cli, "aisformer-2", "--published", "--metric", "AP")
    heads = ("aisformer-2", "--row", "Mask R-CNN")
    assert "AP\\_visible is undefined" in latex(cli, *heads, "--metric", "AP", "--metric", "AP_visible")
    assert "undefined" not in latex(cli, *heads)


def test_an_added_row_is_not_left_out_in_silence(cli, work):
    assert "no record of PCNet on" in cli("table", "demo", "--tier", "smoke", "--add", "pcnet")[2]


def test_a_ranked_table_has_groups_and_its_leader_in_bold(cli, work):
    words = ("table", "unified-completion", "--dataset", "orbit-simple", "--metric", "mIoU_occ")
    words += ("--row", "vm", "--row", "convex", "--row", "eoras")
    values = {cell["row"]: cell["measured"] for cell in json.loads(cli(*words, "--format", "json")[1])}
    out = cli(*words)[1]
    assert re.findall(r"\*\*([\d.]+)", out) == [f"{values['eoras']:.2f}"]
    assert out.index("*Inputs: RGB") < out.index("| EoRaS") < out.index("*Inputs: visible mask*")


@pytest.fixture
def part(cli, work, tmp_path, monkeypatch):
    """Convex, run on a few frames that lie where MOVi-B should."""
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    write_official("movi-b", tmp_path / "data")
    assert cli("reproduce", *CONVEX)[0] == 0


@pytest.mark.parametrize("form", FORMATS)
def test_a_part_has_neither_the_official_name_nor_a_published_value(cli, part, form):
    out = cli("table", *CONVEX, "--format", form)[1]
    assert "altered movi-b" in out and "This is not movi-b:test as published" in out
    assert "64.21" not in out and "on movi-b" not in out and "{MOVi-B}" not in out


def test_at_paper_the_standard_scores_stand_beside_those_of_the_published_protocol(cli, part):
    cell = json.loads(cli("table", *CONVEX, "--format", "json")[1])[0]
    published_protocol, _, standard = cli("table", *CONVEX)[1].partition("under the standard protocol")
    assert "under the eoras protocol" in published_protocol and f"{cell['standard']:.2f}" in standard


def test_at_paper_a_measured_row_joins_the_quoted_columns(cli, part, work):
    for record in Store(shipped=False).of_method("convex"):
        record.shortfall, record.scores.caveats = {}, []
        record.scores.metrics = {"mIoU_full": 90.0, "mIoU_occ": 10.0}
        write_record(record, work / "records")
    source = latex(cli, *CONVEX, "--row", "eoras")
    assert [row[1:] for row in rows(source)] == [["64.21", "18.42"], ["79.22", "47.89"], ["90.00", "10.00"]]
    assert source.index("{Quoted}") < source.index("79.22") < source.index("{Measured with amodalbench}")
    assert re.findall(r"\\textbf\{(.*?)\}", source) == ["47.89", "90.00"]


@pytest.fixture
def with_own_row(tmp_path):
    """AISFormer's Table 1, and a row between its best ResNet-50 and its best of all."""
    spec = read_yaml(configs_dir() / "tables/aisformer-1.yaml")
    quoted = {"source": "me", "protocol": "aisformer", "inputs": "RGB", "values": {"KINS": {"AP": 34.4}}}
    spec = spec | {"rows": [*spec["rows"], {"name": "Mine", "quoted": quoted}]}
    (path := tmp_path / "own.yaml").write_text(json.dumps(spec))
    return path, "--tier", "paper", "--metric", "AP"


def test_an_added_row_competes_with_the_rows_of_its_backbone(cli, work, with_own_row):
    def bold(source):
        return re.findall(r"\\textbf\{(.*?)\}", source)

    published = bold(latex(cli, "aisformer-1", "--published", "--metric", "AP"))
    _, out, err = cli("table", *with_own_row, "--format", "latex")
    assert bold(out) == published and published[0] == "33.8"
    assert "--trait Mine Backbone=VALUE" in err
    out = latex(
        cli, *with_own_row, "--trait", "Mine", "Backbone=ResNet-50", "--trait", "Mine", "Shape prior=true"
    )
    assert bold(out) == [*published[1:], "34.4"]
    assert re.search(r"^ & ResNet-50 & Mine\S* &  & \\checkmark", out, re.MULTILINE)
    for words, message in ((("Mine", "Spine=1"), "no trait 'Spine'"), (("Min", "Venue=1"), "no row 'Min'")):
        assert message in cli("table", *with_own_row, "--trait", *words)[2]


def test_a_table_of_quoted_rows_prints_them(cli, work):
    assert latex(cli, "later-completion") == latex(cli, "later-completion", "--published")
    out = cli("table", "aisformer-1", "--row", "BCNet R101 (quoted)", "--row", "mask-rcnn")[1]
    assert "28.9" in out and "not run" not in out


def test_an_official_name_says_which_tier_has_it(cli, work):
    assert "kitti needs --tier paper; at mini, street" in cli("table", "eoras-1", "--dataset", "kitti")[2]


def test_the_real_table_has_titles_and_short_cells(cli, work):
    source = latex(cli, "real-completion")
    assert "{LM-O sample}" in source and "lm-o-sample" not in source
    assert "Pasted COCO" in source and "billion" not in source
    group = next(it for it in source.split(r"\midrule") if "PCNet" in it)
    assert r"Silhouette~\cite{amodalbench}" in group


@pytest.mark.parametrize("name", table_names())
def test_a_float_has_about_three_lines_of_notes_at_most(cli, work, name):
    """A line of notes across a page holds about 130 characters, and one in a column half as many."""
    source = cli("table", name, "--format", "latex")[1]
    notes = re.sub(r"\\[a-z]+|[{}$]", "", source.partition(r"\footnotesize")[2].partition("\n")[0])
    assert len(notes) <= 3.5 * (130 if "{table*}" in source else 65)


def test_a_note_is_said_once_and_marks_the_widest_part_that_it_holds_for(work):
    table = fill(load_table("eoras-2"), "mini", Store())
    first, second = (block.lines for block in table.blocks)
    places = {"Table.": table.lines, "Set.": second, "Row.": [first[1], second[1]], "Cell.": [first[2]]}
    for text, lines in places.items():
        for line in lines:
            line.add_note(Note("text", detail=text))
    layout = lay_out(table)
    entries = {("set", at): heading for at, (heading, _) in enumerate(layout.datasets)}
    entries |= {(row, at): entry for row, its in enumerate(layout.rows) for at, entry in enumerate(its)}
    marked = {
        text: [place for place, entry in entries.items() if letter in entry.marks]
        for letter, text in layout.footnotes.items()
    }
    assert layout.notes == ["Table."] and "Table." not in marked
    assert (marked["Set."], marked["Row."], marked["Cell."]) == (
        [("set", 1)],
        [(1, 0)],
        [(2, layout.text_columns)],
    )


def test_the_counts_of_several_seeds_become_a_range_and_a_lone_count_stays_as_it_is(work):
    table = fill(load_table("demo"), "mini", Store())
    for line, counts in zip(table.lines, [(1, 4), (2,), (1200, 1200), ()], strict=True):
        for note in merge(Note("missing completions", count) for count in counts):
            line.add_note(note)
    table.lines[-1].add_note(Note("text", detail="007 is the scene's name."))
    shown = [note.partition(" object")[0] for note in lay_out(table).footnotes.values()]
    assert shown == ["1 to 4", "2", "1,200", "007 is the scene's name."]


def test_an_added_row_comes_last_in_a_ranked_table_and_still_competes(cli, work):
    words = ("unified-completion", "--dataset", "orbit-simple", "--metric", "mIoU_occ")
    words += ("--row", "vm", "--row", "convex", "--row", "bilstm", "--row", "aisformer")
    assert rows(latex(cli, *words))[0][0].startswith("BiLSTM")
    last = latex(cli, *words, "--add", "bilstm").split(r"\midrule")[-1]
    assert "Inputs: RGB, visible box" in last and "BiLSTM" in last and r"\textbf" in last
    assert "AISFormer" not in last


@pytest.mark.parametrize("form", ["latex", "md", "html"])
def test_the_caption_can_be_replaced_and_the_notes_left_out(cli, work, form):
    words = ("table", "eoras-1", "--format", form)
    usual, changed = cli(*words)[1], cli(*words, "--caption", "Ours is best", "--no-notes")[1]
    for gone in ("Rebuilt without", "Results shipped with"):
        assert gone in usual and gone not in changed
    assert "Ours is best" in changed
    assert not re.search(r"textsuperscript|<sup>| \(a\) ", changed)


def test_a_bibliography_is_updated_through_a_link_and_keeps_its_bytes(cli, work, tmp_path):
    (target := tmp_path / "shared.bib").write_bytes(mine := "@misc{mine,\r\n title={Müller}}\r\n".encode())
    (link := tmp_path / "refs.bib").symlink_to(target)
    latex(cli, "eoras-1", "--published", "--bibtex", link)
    assert (
        link.is_symlink() and target.read_bytes().startswith(mine) and b"fan2023eoras" in target.read_bytes()
    )


@pytest.mark.parametrize("command", ["table", "reproduce"])
def test_a_bibliography_in_another_encoding_is_refused_before_any_work(cli, work, tmp_path, command):
    (bib := tmp_path / "refs.bib").write_bytes(mine := "@misc{mine, title={Müller}}".encode("latin-1"))
    status, out, err = cli(command, "demo", "--tier", "smoke", "--row", "vm", "--bibtex", bib)
    assert (status, out, bib.read_bytes()) == (2, "", mine)
    assert "refs.bib is not UTF-8" in err and not work.exists()


@pytest.mark.parametrize("form", FORMATS)
def test_the_evaluators_notes_reach_every_format(cli, tmp_path, form):
    assert cli("run", "convex", "orbit-simple", "--tier", "smoke")[0] == 0
    whole = json.loads(
        make_plan(Request(method="convex", test="orbit-simple", tier="smoke")).prediction.path.read_text()
    )
    (half := tmp_path / "half.json").write_text(json.dumps(whole[: len(whole) // 2]))
    scores = json.loads(cli("evaluate", "orbit-simple", half, "--tier", "smoke", "--json")[1])
    out = cli(
        "table", "demo", "--tier", "smoke", "--add-file", "Half", "orbit-simple", half, "--format", form
    )[1]
    missing, no_intervals = scores["notes"]
    assert missing in out
    # A printed table leaves out a note that does not change how its numbers read.
    assert (no_intervals in out) == (form not in ("md", "latex"))


def test_a_set_without_the_users_file_gets_no_printed_note(cli, tmp_path):
    (empty := tmp_path / "empty.json").write_text("[]")
    words = (
        "table",
        "eoras-1",
        "--tier",
        "smoke",
        "--row",
        "Mine",
        "--add-file",
        "Mine",
        "orbit-simple",
        empty,
    )
    assert "No predictions file" not in latex(cli, *words[1:])
    assert "No predictions file" in cli(*words, "--format", "csv")[1]


def test_a_table_on_ones_own_file_counts_the_annotations_that_it_leaves_out(cli, work, tmp_path):
    square = [[0, 0, 8, 0, 8, 8, 0, 8]]
    objects = [
        {
            "id": at,
            "image_id": 1,
            "category_id": 1,
            "segmentation": square,
            "visible_mask": square,
            "iscrowd": at,
        }
        for at in (0, 1)
    ]
    images = [{"id": 1, "file_name": "1.png", "height": 16, "width": 16}]
    truth = {"images": images, "categories": [{"id": 1, "name": "tile"}], "annotations": objects}
    (path := tmp_path / "truth.json").write_text(json.dumps(truth))
    spec = {
        "title": "Mine",
        "task": "completion",
        "metrics": ["mIoU_full"],
        "columns": [{"official": str(path)}],
    }
    (table := tmp_path / "mine.yaml").write_text(
        json.dumps(spec | {"rows": [{"name": "VM", "method": "vm"}]})
    )
    out = cli("reproduce", table)[1]
    assert "Annotations not scored: crowd 1." in out and "tier" not in out
    assert cli("report", table, "--charts", tmp_path / "charts.svg")[0] == 0
    assert (
        "tier mini"
        not in ((work / "report.html").read_text() + (tmp_path / "charts.svg").read_text()).lower()
    )


def test_a_note_on_a_method_stays_off_a_row_that_the_user_defines(cli, work):
    assert "BEV geometry" in cli("table", "eoras-1", "--row", "eoras", "--add", "eoras")[1]
    table = fill(load_table("eoras-1"), "mini", Store())
    line = table.lines[-1]
    row = PrintedRow([line], measured=True)
    assert file_notes(table, row, line)
    line.row = AddedMethod("eoras", {"model.geometry": "authors"}).row()
    assert not file_notes(table, row, line)
