import numpy as np
import pytest
import torch
from eoras_builders import CAMERA, CROP, KITTI_CAMERA, eoras, make_clip, make_track

from amodalbench.plugins import Example
from amodalbench_methods.eoras.geometry import MOVI_D_TILT, released_intrinsics


@pytest.mark.parametrize("box", [(36, 30, 50, 39), (40, 20, 64, 45)])  # the second window is clipped
def test_a_known_point_samples_its_own_pixel_of_the_crop(box):
    network = eoras(bev_cells=20)
    # Cell (4, 10, 12) of a grid of unit cells is centred on x = 2.5, y = 1, z = 10.5.
    u, v = 32 + 70 * 2.5 / 10.5, 32 + 70 * 1 / 10.5
    track = make_track(1, box=box)
    rows, columns = np.mgrid[:64, :64] + 0.5
    track.rgb = np.dstack([4 * columns, 4 * rows, rows]).astype(np.uint8)[None]  # each pixel says where it is
    clip = make_clip(network, track)
    volume = network.bev.volume(clip["rgb"][0], network.sampling_grid(clip)).unflatten(1, (3, 5))
    assert (volume[0, :2, 4, 10, 12] * 255 / 4).tolist() == pytest.approx([u, v], abs=0.2)
    assert not volume[0, :, 4, 10, 7].any()  # its mirror image is outside the crop


@pytest.mark.parametrize(("geometry", "same"), [("crop", False), ("released", True)])
def test_only_the_released_geometry_ignores_the_crop(geometry, same):
    network = eoras(geometry=geometry)
    tracks = make_track(box=(4, 4, 12, 12)), make_track(box=(30, 30, 50, 60))
    assert torch.equal(*(network.sampling_grid(make_clip(network, track)) for track in tracks)) == same


def test_the_size_geometry_knows_the_crops_size_and_not_its_place():
    network = eoras(geometry="size")
    boxes = (10, 10, 18, 18), (40, 30, 48, 38), (20, 20, 36, 36)
    first, moved, larger = (network.sampling_grid(make_clip(network, make_track(box=box))) for box in boxes)
    assert torch.equal(first, moved)
    assert not torch.equal(first, larger)


def test_kubrics_matrix_is_rebuilt_from_pixels():
    expected = [[1.09375, 0, -0.5], [0, -1.09375, -0.5], [0, 0, -1]]
    assert released_intrinsics(CAMERA[None], "kubric", 64, 64).tolist() == [expected]


@pytest.mark.parametrize(
    ("options", "camera", "inside"),
    [
        ({}, CAMERA, 9030),
        ({"released_tilt": MOVI_D_TILT}, CAMERA, 8522),
        ({"released_camera": "kitti"}, KITTI_CAMERA, 0),
    ],
)
def test_how_many_cells_the_released_geometry_fills(options, camera, inside):
    network = eoras(geometry="released", bev_cells=64, **options)
    grid = network.sampling_grid(make_clip(network, make_track(1, camera=camera)))
    assert (grid.abs() <= 1).all(-1).sum() == inside


def test_the_released_window_passes_the_edge_for_pasting_but_not_for_cutting():
    ours, theirs, track = eoras(), eoras(released_paste=True), make_track(1, box=(50, 10, 62, 20))
    assert (ours.windows(track), theirs.windows(track)) == ([(44, 5, 64, 26)], [(44, 5, 65, 26)])
    example = Example(track, track.visible_mask, track.visible_mask, [None], other_patch=None)
    np.testing.assert_equal(*(network.training_pair(example, CROP, None) for network in (ours, theirs)))


def test_the_released_paste_aligns_corners():
    ramp, window = np.array([[0.4, 0.8]] * 2, np.float32), (44, 5, 65, 26)
    # Over 21 pixels, 0.5 is reached at pixel 5 with corners aligned, and at 7.4 without.
    for released, first in ((True, 44 + 6), (False, 44 + 8)):
        mask = eoras(released_paste=released).paste(ramp - 0.001, window, 64, 64).mask()
        assert mask.shape == (64, 64) and np.flatnonzero(mask[10]).tolist() == list(range(first, 64))
