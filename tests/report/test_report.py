import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from amodalbench.data.made_up import write_awkward
from amodalbench.data.reading import read_dataset
from amodalbench.masks import rle
from amodalbench.report.drawing import Gallery

RULES = ["demo", "--tier", "smoke", "--row", "vm", "--row", "convex"]


def written(path, predictions):
    path.write_text(json.dumps(predictions))
    return path


def completions(truth, field):
    return [{**truth.address(each), "segmentation": getattr(each, field)} for each in truth.instances]


def test_the_page_is_self_contained_and_has_every_part(cli, work):
    cli("reproduce", *RULES)
    cells = json.loads(cli("table", *RULES, "--format", "json")[1])
    status, out, _ = cli("report", *RULES)
    page = Path(out.strip()).read_text()
    assert status == 0
    assert all(f'data-value="{cell["measured"]:.2f}"' in page for cell in cells)
    for part in ("not results", "image/svg+xml", "The same objects", "Worst failures", "A video track"):
        assert part in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"#]+)', page)} == {"data:"}


def test_each_value_on_a_page_has_its_interval(cli, work):
    page = cli("table", "demo", "--format", "html")[1]
    for cell in json.loads(cli("table", "demo", "--format", "json")[1]):
        assert re.search(rf"\[{cell['interval'][0]:.1f}, [^>]+>(<b>)?{cell['measured']:.2f}", page)


def test_without_predictions_the_rest_renders_and_the_command_brings_them(cli, work, tmp_path, monkeypatch):
    cli("reproduce", *RULES)
    shutil.copytree(work / "records", tmp_path / "shipped/records")
    shutil.rmtree(work)
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(tmp_path / "shipped"))
    assert cli("report", "--tier", "smoke")[0] == 0
    page = (work / "report.html").read_text()
    assert "image/svg+xml" in page
    assert "image/jpeg" not in page
    assert "none for VM; Convex" in page
    status, _, err = cli("report", *RULES, "--figure", tmp_path / "figure.pdf")
    assert status == 2
    assert cli(*shlex.split(err.partition("make them: amodalbench ")[2]))[0] == 0
    assert (
        cli("report", *RULES, "--figure", tmp_path / "figure.pdf", "--charts", tmp_path / "charts.png")[0]
        == 0
    )
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "charts.png").read_bytes().startswith(b"\x89PNG")


def test_predictions_that_are_not_the_scored_ones_are_not_shown(cli, work):
    cli("reproduce", *RULES)
    next(work.glob("predictions/convex-*.json")).write_text("[]")
    cli("report", *RULES)
    page = (work / "report.html").read_text()
    assert 'alt="VM"' in page
    assert 'alt="Convex"' not in page
    assert "after deleting work/records/convex-" in page


def test_a_gallery_link_names_its_rows_and_is_given_only_with_the_leaders_masks(cli, work):
    def links():
        cli("report", *RULES)
        return re.findall(r'href="#gallery-.*?>(.*?)<', (work / "report.html").read_text())

    cli("reproduce", *RULES)
    assert links() == ["See the masks of VM; Convex."]
    for path in work.glob("predictions/convex-*.json"):
        path.unlink()
    assert links() == []


def test_nothing_to_report_is_explained(cli, work):
    status, _, err = cli("report", *RULES, "--figure", work / "figure.png")
    assert status == 2
    assert "0 have records" in err


def test_the_gallery_shows_each_method_its_own_masks_and_worst_case(tmp_path):
    truth = read_dataset(write_awkward(tmp_path, video=True))
    nearly = completions(truth, "amodal")
    lost = next(at for at, each in enumerate(truth.instances) if (each.track_id, each.frame) == (1, 2))
    del nearly[lost]
    files = [("nearly", written(tmp_path / "a.json", nearly))]
    files += [("vm", written(tmp_path / "b.json", completions(truth, "visible")))]
    gallery = Gallery(truth, "completion", files)
    failures = gallery.failures(2)
    rows = dict(failures.rows)
    assert failures.objects[0].endswith("track_id 1, frame 2")
    assert [tile.caption for tile in rows["nearly"]] == ["no mask", "IoU 100"]
    assert np.array_equal(rows["nearly"][1].pixels, rows["Truth"][1].pixels)
    assert failures.headings == ["Worst for nearly", "Worst for vm"]
    assert [[tile.failure for tile in rows[name]] for name in ("nearly", "vm")] == [
        [True, False],
        [False, True],
    ]
    assert not np.array_equal(rows["Truth"][1].pixels, rows["Image"][1].pixels)
    assert np.array_equal(rows["vm"][1].pixels, rows["Image"][1].pixels)
    assert gallery.typical(2).objects == Gallery(truth, "completion", files[1:]).typical(2).objects
    assert [name[-7:] for name in gallery.videos(1, 8)[0].objects] == ["frame 0", "frame 1", "frame 2"]


def test_the_gallery_shows_the_detection_that_the_evaluator_matches(tmp_path):
    truth = read_dataset(write_awkward(tmp_path, video=False))
    disc = truth.instances[0]
    found = {"image_id": 0, "category_id": disc.category_id, "score": 0.9, "segmentation": disc.amodal}
    speck = rle.encode(rle.decode(disc.amodal) & (np.arange(70) < 16))
    cases = {
        "matched": [{**found, "segmentation": speck}, {**found, "score": 0.5}],
        "class": [{**found, "category_id": 7}],
        "none": [],
    }
    files = [(name, written(tmp_path / f"{name}.json", each)) for name, each in cases.items()]
    gallery = Gallery(truth, "detection", files)
    assert gallery.iou[:, 0].tolist() == [100, 0, 0]
    assert [panel.title for panel in gallery.panels()] == ["The same objects", "Worst failures"]
