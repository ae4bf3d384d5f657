import json

import pytest

SECOND_LABEL = 2231625  # a screen that is labelled as a tv, and again as a laptop
SETTINGS = {
    "detector.short_sides": [192],
    "detector.test_short_side": 192,
    "detector.max_long_side": 320,
    "detector.flip": 0,
    "detector.mask_rois": 12,
    "train.batch_size": 2,
    "train.steps": 400,
    "train.warmup_steps": 20,
}


@pytest.mark.slow
def test_aisformer_overfits_real_photos(cli, real, tmp_path):
    folder, path = real / "cocoa-cls", tmp_path / "photos.json"
    truth = json.loads((folder / "COCO_amodal_val2014_with_classes.excerpt.json").read_bytes())
    truth["annotations"] = [each for each in truth["annotations"] if each["id"] != SECOND_LABEL]
    assert len(truth["annotations"]) == 11
    path.write_text(json.dumps(truth))
    changes = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    status, out, err = cli(
        "run", "aisformer", path, "--train", path, "--images", folder / "val2014", "--json", *changes
    )
    assert status == 0, err
    assert json.loads(out)["metrics"]["AP50"] >= 90
