from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from amodalbench.data.mask_images import find_background, read_mask, read_masks, read_single_masks
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask

FAULTS = Path(__file__).parents[1] / "reference" / "faults"
IDS = np.zeros((30, 40), np.uint8)
IDS[0:10, 0:6], IDS[12:22, 20:24] = 1, 2
RED, GREEN, BLUE, BLACK, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0), (255, 255, 255)


def areas(*paths):
    return [{number: rle.area(mask) for number, mask in each.items()} for each in read_masks(paths)]


def coloured(*colours):
    return Image.fromarray(np.array(colours, np.uint8)[IDS])


def paletted(ids, *colours):
    image = Image.fromarray(np.asarray(ids, np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def test_files_that_were_once_misread():
    assert areas(FAULTS / "mask-palette.png") == [{0xFF0000: 600, 0x00FF00: 400}]
    assert areas(FAULTS / "mask-mots.png") == [{1001: 600, 2002: 400}]
    assert areas(FAULTS / "mask-on-blue.png") == [{0x1EF05A: 900, 0xF014B4: 400}]
    with pytest.raises(BadInput, match="soft edges"):
        areas(FAULTS / "mask-soft-stroke.png")


@pytest.mark.parametrize(
    ("name", "image", "numbers"),
    [
        ("ids.png", Image.fromarray(IDS), (1, 2)),
        ("ids.bmp", Image.fromarray(IDS), (1, 2)),
        ("levels.png", Image.fromarray(IDS * 100), (100, 200)),
        ("deep.pgm", Image.fromarray(IDS * np.uint16(300)), (300, 600)),
        ("wide.tif", Image.fromarray(IDS * np.int32(70_000)), (70_000, 140_000)),
        ("float.tif", Image.fromarray(IDS.astype(np.float32)), (1, 2)),
        ("davis.png", paletted(IDS, BLACK, (128, 0, 0), (0, 128, 0)), (1, 2)),
        ("no-black.png", paletted(IDS, (9, 9, 90), RED, GREEN), (1, 2)),
        ("on-paper.png", coloured(WHITE, RED, GREEN), (0xFF0000, 0x00FF00)),
        ("on-paper.gif", paletted(2 - IDS, GREEN, RED, WHITE), (0xFF0000, 0x00FF00)),
        ("imsave.png", coloured((68, 1, 84), (32, 144, 140), (253, 231, 36)), (0x20908C, 0xFDE724)),
        ("on-blue.png", coloured(BLUE, RED, GREEN), (0xFF0000, 0x00FF00)),
        ("on-blue.gif", paletted(2 - IDS, GREEN, RED, BLUE), (0xFF0000, 0x00FF00)),
        ("from-one.png", Image.fromarray(IDS + 1), (2, 3)),
        ("black-on-clear.png", coloured((*WHITE, 0), (*BLACK, 255), (*GREEN, 255)), (1, 0x00FF00)),
        ("on-clear.png", coloured((*WHITE, 0), (*RED, 200), (*GREEN, 255)), (0xFF0000, 0x00FF00)),
        ("faint.png", coloured((*WHITE, 0), (*RED, 100), (*GREEN, 100)), (0xFF0000, 0x00FF00)),
    ],
)
def test_two_objects_however_they_were_saved(name, image, numbers, tmp_path):
    image.save(tmp_path / name)
    (objects,) = read_masks([tmp_path / name])
    assert sorted(objects) == sorted(numbers)
    for id_, number in enumerate(numbers, 1):
        assert np.array_equal(rle.decode(objects[number]), id_ == IDS)


def test_ids_in_three_equal_channels_of_16_bits(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([IDS.astype(np.uint16)] * 3))
    assert areas(tmp_path / "a.png") == [{1: 60, 2: 40}]


def test_an_object_keeps_its_number_when_each_frame_has_its_own_palette(tmp_path):
    paletted(IDS, BLACK, RED, GREEN).save(tmp_path / "0.png")
    paletted(IDS == 2, BLACK, GREEN).save(tmp_path / "1.png")
    assert areas(tmp_path / "0.png", tmp_path / "1.png") == [{0xFF0000: 60, 0x00FF00: 40}, {0x00FF00: 40}]


@pytest.mark.parametrize("colours", [(BLACK, RED, GREEN), (WHITE, RED, RED), (BLACK, (99,) * 3, (99,) * 3)])
def test_a_mask_that_was_resized_smoothly_is_refused(colours, tmp_path):
    coloured(*colours).resize((60, 45), Image.Resampling.BILINEAR).save(tmp_path / "a.png")
    with pytest.raises(BadInput, match="soft edges"):
        areas(tmp_path / "a.png")


@pytest.mark.parametrize("colours", [[(n,) * 3 for n in range(3)], [BLACK, RED, GREEN]])
def test_a_sliver_beside_an_object_is_no_soft_edge(colours, tmp_path):
    ids = np.where(IDS == 2, 2, 0)
    ids[12:22, 19] = 1
    Image.fromarray(np.array(colours, np.uint8)[ids]).save(tmp_path / "a.png")
    assert sorted(areas(tmp_path / "a.png")[0].values()) == [10, 40]


def test_layers_and_probabilities_are_refused(tmp_path):
    Image.fromarray(IDS).save(tmp_path / "a.tif", append_images=[Image.fromarray(IDS)], save_all=True)
    with pytest.raises(BadInput, match="several frames"):
        areas(tmp_path / "a.tif")
    Image.fromarray(IDS / np.float32(3)).save(tmp_path / "a.tif")
    with pytest.raises(BadInput, match="whole numbers"):
        areas(tmp_path / "a.tif")


def test_an_object_keeps_its_number_when_one_frame_has_lost_its_palette(tmp_path):
    paletted(IDS, BLACK, (128, 0, 0), (0, 128, 0)).save(tmp_path / "0.png")
    Image.fromarray(IDS).save(tmp_path / "1.png")
    assert areas(tmp_path / "0.png", tmp_path / "1.png") == [{1: 60, 2: 40}] * 2


@pytest.mark.parametrize(("ids", "area"), [((0, 255, 0), 60), ((0, 255, 1), 40), ((0, 0, 0), 0)])
def test_in_a_file_of_one_object_255_is_void_only_beside_another_index(ids, area, tmp_path):
    paletted(np.array(ids)[IDS], BLACK, *[RED] * 254, (224, 224, 192)).save(tmp_path / "one.png")
    assert rle.area(read_mask(tmp_path / "one.png")) == area


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Image.fromarray(IDS != 1), "white holds 89% of the border"),
        (Image.fromarray(IDS != 1).convert("P"), "white holds 89% of the border"),
        (coloured(WHITE, BLACK, RED), "white holds 89% of the border"),
        (coloured(BLUE, RED, BLACK), "#0000ff holds 89% of the border"),
        (paletted(np.indices(IDS.shape)[1] > 22, RED, BLUE), "nothing is blank or surrounds"),
    ],
)
def test_an_unclear_background_is_refused(image, message, tmp_path):
    image.save(tmp_path / "a.png")
    with pytest.raises(BadInput, match=f"a.png: the background is unclear.*{message}"):
        areas(tmp_path / "a.png")


def test_a_close_up_may_hold_the_border_where_0_is_an_id(tmp_path):
    close = np.ones((30, 40), np.uint8)
    close[5:25, 5:25] = 0
    Image.fromarray(close).save(tmp_path / "0.png")
    paletted(close, BLACK, RED).save(tmp_path / "1.png")
    paletted(close | 1, BLACK, RED).save(tmp_path / "2.png")
    assert areas(*sorted(tmp_path.iterdir())) == [{1: 800}, {1: 800}, {1: 1200}]


def test_a_video_has_one_background(tmp_path):
    coloured(BLUE, RED, RED).save(tmp_path / "0.png")
    coloured(BLUE, BLUE, BLUE).save(tmp_path / "1.png")
    assert areas(tmp_path / "0.png", tmp_path / "1.png") == [{0xFF0000: 100}, {}]


def test_one_wall_among_single_masks_is_an_object(tmp_path):
    for number, mask in enumerate([IDS == 0, IDS == 1, IDS == 2, IDS >= 0]):
        Image.fromarray(mask).save(tmp_path / f"{number}.png")
    assert [rle.area(it) for it in read_single_masks(sorted(tmp_path.iterdir()))] == [1100, 60, 40, 1200]


def test_the_background_of_an_array_of_masks():
    def of(*masks):
        return find_background([dict(enumerate(map(rle.encode, masks)))])

    assert of(IDS == 1, IDS == 0, IDS == 2) == 1
    assert of(IDS == 1, IDS == 2) is of(IDS >= 0) is of() is None
    with pytest.raises(BadMask, match="mask 0 holds 89% of the border"):
        of(IDS == 0, IDS == 1)  # an id map whose void pixels were dropped


def test_a_checkerboard_is_refused(tmp_path):
    Image.fromarray(np.tile(np.eye(2, dtype=bool), (1024, 1024))).save(tmp_path / "a.png")
    with pytest.raises(BadInput, match="the limit for a mask is 2,000,000"):
        read_mask(tmp_path / "a.png")
