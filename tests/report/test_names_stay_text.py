"""A method's or a class's name is text in every output, whatever it holds."""

import csv
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml

from amodalbench.cli.main import main
from amodalbench.data.made_up import write_awkward
from amodalbench.plugins import MethodInfo
from amodalbench.plugins.registry import METHODS, get_method

TITLES = ["=A1<b>&amp;_x_ 5% a|b", r"_$\nope{$ #1 ^~", "[2pt]*\"q\" 'r' </script>", "Naïve α-Net × 2"]
TITLES += ["ℓ₂ ★ Сеть Łódź ą 中 ệ ά"]
CLASS = r"=<i>$\no$&_%|"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The path of a measured table, with a plugin per title."""
    folder = tmp_path_factory.mktemp("names")
    truth = write_awkward(folder / "R&D_100% $x^$", video=False)
    content = json.loads(truth.read_text())
    content["categories"][1]["name"] = CLASS
    truth.write_text(json.dumps(content))
    with pytest.MonkeyPatch.context() as patch:
        names = [f"named-{number}" for number in range(len(TITLES))]
        for name, title in zip(names, TITLES, strict=True):
            info = MethodInfo(name=name, title=title, version=1, citation="None", inputs={"visible_mask"})
            patch.setitem(METHODS.module_dict, name, type("Named", (get_method("vm"),), {"info": info}))
        spec = {"title": TITLES[0], "task": "completion", "metrics": ["mIoU_full"], "notes": [TITLES[1]]}
        spec |= {"columns": [{"official": str(truth)}], "rows": [{"name": it, "method": it} for it in names]}
        (folder / "table.yaml").write_text(yaml.safe_dump(spec))
        assert main(["reproduce", str(folder / "table.yaml")]) == 0
        yield folder / "table.yaml"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def svg_text(path):
    return [each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_json(cli, table):
    assert [cell["label"] for cell in json.loads(cli("table", table, "--format", "json")[1])] == TITLES


def test_csv_holds_no_formula(cli, table):
    rows = csv.DictReader(io.StringIO(cli("table", table, "--format", "csv")[1]))
    assert [row["label"] for row in rows] == [f"'{TITLES[0]}", *TITLES[1:]]


def test_markdown(cli, table):
    rows = [line for line in cli("table", table)[1].splitlines() if line.startswith("|")][3:]
    for row, title in zip(rows, TITLES, strict=True):
        cells = re.findall(r"(?:\\.|[^\\|])+", row)
        assert len(cells) == 2
        assert re.sub(r"\\(.)", r"\1", cells[0]).strip() == title
        assert not set(re.sub(r"\\.", "", cells[0])) & set("<&_*[$~")


def test_html_and_figures(cli, table, tmp_path):
    figure, charts, out = tmp_path / "figure.svg", tmp_path / "charts.svg", tmp_path / "report.html"
    assert cli("report", table, "--out", out, "--figure", figure, "--charts", charts)[0] == 0
    report = Page(out.read_text())
    for page in (report, Page(cli("table", table, "--format", "html")[1])):
        assert set(TITLES) <= set(page.texts)
        assert page.tags.count("script") == 1
        assert "i" not in page.tags
    assert CLASS in report.texts
    assert set(TITLES) <= set(svg_text(charts))
    assert CLASS in svg_text(figure)
    assert all(title in " ".join(svg_text(figure)) for title in TITLES[:2])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("ours", [False, True])
def test_latex_compiles(ours, cli, table, tmp_path):
    names = ["aisformer-1", "eoras-5", "eoras-6", "unified-detection"] if ours else [table]
    body = "\\clearpage\n".join(
        cli("table", name, "--format", "latex", "--caption", TITLES[-1])[1] for name in names
    )
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert r"\begin{tabular}" in body
    if not ours:
        assert r"=A1\textless{}b\textgreater{}\&amp;\_x\_ 5\% a\textbar{}b &" in body
        assert r"$\ell$\textsubscript{2} $\star$ " in body and r"\L{}{\'{o}}d{\'{z}} a {[}U+4E2D{]}" in body
        assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
