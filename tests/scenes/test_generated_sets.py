"""The generated files, as a reader finds them."""

import cv2
import numpy as np
import pytest

from amodalbench import scenes
from amodalbench.data.formats.native import read_native
from amodalbench.data.pixels import read_flow, read_rgb
from amodalbench.masks import rle
from amodalbench.scenes.config import VERSION

VIDEO_SETS = ["orbit-simple", "orbit-complex", "street"]
# The generator's version, then each smoke test split's visible pixels and mean brightness.
PINNED = (
    1,
    {
        "orbit-simple": (3331, 134.1),
        "orbit-complex": (4960, 131.41),
        "street": (3660, 110.91),
        "tabletop": (4380, 132.25),
    },
)


def smoke(name, split="test"):
    return read_native(scenes.generate(name, "smoke", split))


@pytest.mark.parametrize("name", scenes.NAMES)
def test_peeling_amodal_masks_in_depth_order_gives_the_visible_masks(name):
    """So visible masks also partition the objects' pixels."""
    dataset = smoke(name)
    hidden_pixels = 0
    for frame, instances in zip(dataset.frames, dataset.by_frame, strict=True):
        covered = np.zeros((frame.height, frame.width), bool)
        for instance in sorted(instances, key=lambda each: each.depth_order):
            amodal, visible = rle.decode(instance.amodal), rle.decode(instance.visible)
            assert visible.any()
            np.testing.assert_array_equal(visible, amodal & ~covered)
            hidden_pixels += (amodal & covered).sum()
            covered |= amodal
    assert hidden_pixels > 100


@pytest.mark.parametrize("name", VIDEO_SETS)
def test_stored_flow_warps_the_next_frame_onto_this_one(name):
    dataset = smoke(name)
    frame, following = dataset.frames[:2]
    now, later = (read_rgb(dataset, each).astype(np.float32) for each in (frame, following))
    grid = np.dstack(np.meshgrid(np.arange(frame.width), np.arange(frame.height))).astype(np.float32)
    flow = read_flow(dataset, frame)

    def error(motion):
        warped = cv2.remap(later, grid + motion, None, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3)
        return np.nanmean(np.abs(warped - now))

    assert error(flow) < 0.75 * min(error(0 * flow), error(-flow))


@pytest.mark.parametrize("name", scenes.NAMES)
def test_splits_share_no_scene_and_no_id(name):
    datasets = [smoke(name, split) for split in scenes.SPLITS]
    instances = [instance for dataset in datasets for instance in dataset.instances]
    frames = [frame for dataset in datasets for frame in dataset.frames]
    layouts = {frozenset(each.visible["counts"] for each in group) for d in datasets for group in d.by_frame}
    assert len(layouts) == len({frame.id for frame in frames}) == len(frames)
    assert len({instance.id for instance in instances}) == len(instances)


def test_only_street_training_videos_have_unlabelled_frames():
    for name in scenes.NAMES:
        for split in scenes.SPLITS:
            groups = smoke(name, split).by_frame
            states = [{instance.amodal is not None for instance in group} for group in groups]
            assert all(len(state) == 1 for state in states)
            sparse = (name, split) == ("street", "train")
            assert states.count({True}) == (len(groups) // 2 if sparse else len(groups))


def test_videos_have_tracks_and_stills_have_annotation_ids():
    videos, stills = smoke("orbit-simple"), smoke("tabletop")
    assert max(map(len, videos.tracks)) == 4
    assert all(len({each.category_id for each in track}) == 1 for track in videos.tracks)
    assert all(frame.intrinsics == (70, 70, 32, 32) for frame in videos.frames)
    assert all(list(stills.address(instance)) == ["annotation_id"] for instance in stills.instances)
    assert all(frame.video_id is None and frame.flow is None for frame in stills.frames)


@pytest.mark.parametrize("name", scenes.NAMES)
def test_the_output_changes_only_with_the_version(name):
    """If this fails after a deliberate change, raise VERSION: stored records describe the old scenes."""
    dataset = smoke(name)
    area = sum(rle.area(instance.visible) for instance in dataset.instances)
    brightness = np.mean([read_rgb(dataset, frame) for frame in dataset.frames])
    version, expected = PINNED
    assert version == VERSION
    assert (area, brightness) == pytest.approx(expected[name], rel=1e-3)
