"""What training takes from a dataset: modal labels, KITTI's boxes, and arrays that workers share."""

import gc
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from official_layouts import picture, write_davis, write_official
from PIL import Image

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.reading import join, read_dataset
from amodalbench.engine.runner import loader
from amodalbench.plugins import CompletionNetwork
from amodalbench.settings import Crop
from amodalbench.tasks.completion.samples import TrackReader, TrainingClips


def write_plain_coco(folder):
    images, annotations = [], []
    for number in range(3):
        Image.fromarray((made := picture(10 + number)).rgb).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": 64, "width": 64})
        for k in (0, 2):
            annotations.append(
                {"id": len(annotations), "image_id": number, "segmentation": [made.polygons[k]]}
            )
    (folder / "plain.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder / "plain.json"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["coco", "davis"])
def test_pcnet_and_asbu_train_on_modal_data(form, tmp_path, cli):
    write_davis(tmp_path / "davis", {"a": [picture(20, t) for t in range(3)]})
    modal = write_plain_coco(tmp_path) if form == "coco" else tmp_path / "davis"
    write_official("osd-amodal", tmp_path)
    assert cli("data", "check", modal)[0] == 0
    words = (tmp_path / "OSD-0.2-depth", "--train", modal, "--tier", "smoke", "--json")
    for method in ("pcnet", "asbu"):
        status, out, err = cli("run", method, *words)
        assert status == 0, err
        scores = json.loads(out).get("scores", json.loads(out))
        assert scores["counts"]["objects"] == 9 and scores["metrics"]["mIoU_full"] > 50
    status, _, err = cli("run", "eoras", *words)
    assert status == 2 and "data paste" in err


def test_kitti_s_stored_box_is_the_visible_box(tmp_path):
    write_official("kitti", tmp_path)
    reader = TrackReader(catalog.load(Source(str(tmp_path / "KINS_Video_Car"))), {"visible_box"}, {})
    rows, columns = picture(5, 0, width=128).visible[0].nonzero()
    assert reader.track(reader.scenes()[0][0]).visible_box[0] == (
        columns.min(),
        rows.min(),
        columns.max(),
        rows.max(),
    )


class Neighbourly(CompletionNetwork):
    targets = ("amodal", "occluder")

    def training_pair(self, example, crop, rng):
        neighbours = np.array([each[0] for each in example.track.neighbours[0]])
        return {"neighbours": neighbours}, {"amodal": example.amodal[0], "occluder": example.occluder[0]}


def test_a_training_example_has_its_neighbours_and_its_occluder(tmp_path):
    write_official("osd-amodal", tmp_path)
    dataset = read_dataset(tmp_path / "OSD-0.2-depth")
    clips = TrainingClips(TrackReader(dataset, {"neighbours"}, {}), Neighbourly(), Crop())
    clip, targets = clips.draw(4, np.random.default_rng(0))
    made = picture(1)
    assert np.array_equal(clip["neighbours"], made.visible[::2])
    assert np.array_equal(targets["amodal"], made.amodal[1])
    assert np.array_equal(targets["occluder"] & made.amodal[1], made.visible[0] & made.amodal[1])


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_a_worker_s_garbage_collector_does_not_copy_the_labels():
    labels = [[] for _ in range(500_000)]  # 32 MB

    def own_kilobytes():
        return int(re.search(r"Private_Dirty: +(\d+)", Path("/proc/self/smaps_rollup").read_text())[1])

    class Collecting:
        def __getitem__(self, _):
            before = own_kilobytes()
            gc.collect()
            return len(labels), own_kilobytes() - before

    count, copied = next(iter(loader(Collecting(), range(1), 1)))["batch"]
    assert count == 500_000 and copied < 8_000


def test_joined_files_keep_their_polygons_for_training(tmp_path):
    write_official("d2sa", tmp_path)
    parts = [read_dataset(path) for path in sorted(tmp_path.rglob("*train*.json"))]
    kept = join(parts, "both").as_written
    assert all(part.as_written and part.as_written.keys() <= kept.keys() for part in parts)
