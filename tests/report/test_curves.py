import base64
import json
import re
from xml.etree import ElementTree

ROW = ["demo", "--tier", "smoke", "--row", "aisformer"]


def drawn_texts(page):
    """Of each curve figure."""
    pictures = re.findall(r'alt="Losses[^"]*" src="data:image/svg\+xml;base64,([^"]+)', page.read_text())
    trees = (ElementTree.fromstring(base64.b64decode(each)) for each in pictures)
    return [{it.text for it in tree.iter("{http://www.w3.org/2000/svg}text")} for tree in trees]


def test_a_rows_training_is_drawn_finished_or_not(cli, work):
    assert cli("reproduce", *ROW, "--set", "train.validations=2")[0] == 0
    words = ["report", *ROW, "--set", "train.validations=2"]
    assert cli(*words)[0] == 0
    (texts,) = drawn_texts(work / "report.html")
    assert {
        "total",
        "amodal",
        "visible",
        "occluder",
        "Learning rate",
        "waiting for data",
        "mIoU_occ",
    } <= texts
    assert "(unfinished)" not in (work / "report.html").read_text()
    for path in [*work.glob("training/*/weights.safetensors"), *work.glob("records/*.json")]:
        path.unlink()
    assert cli(*words)[0] == 0
    assert (
        "AISFormer: train aisformer on orbit-simple:train (unfinished)" in (work / "report.html").read_text()
    )


def test_trainings_outside_the_tables_are_drawn_and_a_damaged_curve_is_named(cli, work):
    step = {"step": 1, "train/lr": 0.1, "train/loss": None, "train/loss/_$a<b$": -1.0, "train/loss/zero": 0}
    for name, content in (("mine", json.dumps(step) + '\n{"step": 2, "tra'), ("broken", "[]\n"), ("new", "")):
        (folder := work / "training" / f"{name}-{'0' * 16}").mkdir(parents=True)
        (folder / "curve.jsonl").write_text(content)
    assert cli("report", "--tier", "smoke", "--row", "vm")[0] == 0
    (texts,) = drawn_texts(work / "report.html")
    assert {"_$a<b$", "zero", "None logged"} <= texts
    page = (work / "report.html").read_text()
    assert "is not a training curve" in page
    assert "logged no step yet" in page
