"""Nothing goes until its replacement is whole, and inputs never go."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from predict_files import split_bar

from amodalbench.errors import BadInput
from amodalbench.predict import output, pipeline

VIDEO = "predict", "convex", "frames", "--masks", "masks"


def content(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def written(result):
    assert result[0] == 0, result[2]
    return Path(result[1].strip().partition("image(s): ")[2])


def test_the_default_folder_keeps_nothing_of_an_earlier_call(cli, photo, work):
    for number in (5, 6):
        Image.fromarray(split_bar() * np.uint8(number)).save("mask.png")
        cli("predict", "vm", photo, "--masks", "mask.png")
    assert [path.name for path in work.glob("predicted/*/masks/*")] == ["6"]


def test_two_clips_whose_folders_share_a_name_keep_both_outputs(cli, video, work):
    for clip in ("clipA", "clipB"):
        shutil.copytree("frames", f"{clip}/frames")
    first = written(cli("predict", "convex", "clipA/frames", "--masks", "masks"))
    before = content(first)
    second = [written(cli("predict", "convex", "clipB/frames", "--masks", "masks")) for _ in range(2)]
    assert first == work / "predicted/frames-convex" and content(first) == before
    assert second == [work / "predicted/clipB-frames-convex"] * 2


def test_another_part_of_a_video_replaces_no_earlier_part(cli, video, work):
    first = written(cli(*VIDEO, "--frames", ":2"))
    before = content(first)
    assert written(cli(*VIDEO, "--frames", "2:")) != first
    assert content(first) == before


@pytest.mark.parametrize("kept", ["notes.txt", "masks/1/mine.png", "masks/1/1.png"])
def test_a_file_that_the_user_added_or_edited_stays(kept, cli, video, work):
    first = written(cli(*VIDEO))
    (first / kept).write_text("mine")
    before = content(first)
    assert written(cli(*VIDEO)) != first
    assert content(first) == before


def test_earlier_output_that_is_this_commands_input_stays(cli, video, work):
    first = written(cli(*VIDEO))
    before = content(first)
    assert written(cli(*VIDEO[:-1], first / "masks/1")) != first
    assert "not empty" in cli(*VIDEO[:-1], first / "masks/1", "--out", first)[2]
    assert content(first) == before


def test_a_bad_frame_leaves_the_earlier_output_whole(cli, video, work):
    first = written(cli(*VIDEO))
    before = content(first)
    Path("frames/10.JPG").write_bytes(Path("frames/10.JPG").read_bytes()[:-500])
    for out in ([], ["--out", "out"]):
        status, _, err = cli(*VIDEO, *out)
        assert status == 2 and "10.JPG" in err
    assert content(first) == before and not Path("out").exists()


def test_an_interrupted_command_can_be_run_again(cli, video, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(output, "overlay", interrupt)
        assert cli(*VIDEO, "--out", "out")[0] == 130
    assert content(written(cli(*VIDEO, "--out", "out"))) == content(written(cli(*VIDEO, "--out", "clean")))


def test_what_a_killed_command_left_is_no_obstacle(cli, video):
    Path("a").mkdir()
    with pipeline.draft_folder(Path("a")) as draft:
        (draft / "half.png").touch()
        shutil.copytree("a", "out")
    assert (written(cli(*VIDEO, "--out", "out")) / "predictions.json").is_file()


def test_files_that_arrive_in_the_folder_meanwhile_stay(video):
    with pipeline.draft_folder(Path("out")) as draft:
        (draft / "1.JPG").touch()
        shutil.copytree("frames", "out")
        with pytest.raises(BadInput, match="not empty"):
            pipeline.move_to(draft, Path("out"))
    assert content("out") == content("frames")
