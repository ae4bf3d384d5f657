from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from amodalbench.data.pixels import camera_matrix, image_size, read_flow, read_image, read_rgb, require_images
from amodalbench.data.schema import Dataset, FlowFile, Frame
from amodalbench.errors import BadInput

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)
GREY = np.repeat(RGB[..., :1], 3, axis=2)


def one_frame(path, height=6, width=10, flow=None):
    frame = Frame(7, path.name, height, width, flow=flow)
    return Dataset("labels.json", "coco", path.parent, {}, [frame], []), frame


def with_palette():
    image = Image.fromarray(np.arange(60, dtype=np.uint8).reshape(6, 10))
    image.putpalette(RGB.tobytes())
    image.info["transparency"] = bytes(range(60))
    return image


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("straße 写真.png", Image.fromarray(RGB), RGB),
        ("alpha.png", Image.fromarray(np.dstack([RGB, RGB[..., 0]])), RGB),
        ("grey.png", Image.fromarray(GREY[..., 0]), GREY),
        ("grey-alpha.png", Image.fromarray(GREY[..., 0]).convert("LA"), GREY),
        ("deep.png", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("big-endian.tif", Image.fromarray((GREY[..., 0].astype(np.uint16) << 8).astype(">u2")), GREY),
        ("print.tif", Image.fromarray(RGB).convert("CMYK"), RGB),
        ("palette.png", with_palette(), RGB),
    ],
)
def test_images_as_users_save_them(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    rgb = read_rgb(*one_frame(tmp_path / name))
    assert rgb.dtype == np.uint8
    np.testing.assert_array_equal(rgb, expected)


@pytest.mark.parametrize("scale", [1, 4, 16, 64, 256, 257])
@pytest.mark.parametrize("name", ["rgb.png", "rgb.tif", "rgb.ppm", "grey.png", "grey.pgm"])
def test_a_16_bit_file_keeps_its_contrast_whatever_bits_it_uses(tmp_path, name, scale):
    clean = RGB if "rgb" in name else GREY
    deep = clean[..., ::-1].astype(np.uint16) * scale + (scale in (16, 64))  # a sensor's low bits are noise
    cv2.imwrite(str(tmp_path / name), deep if "rgb" in name else deep[..., 0])
    np.testing.assert_array_equal(read_rgb(*one_frame(tmp_path / name)), clean)


def test_a_cameras_12_bits():
    rgb = read_image(Path(__file__).parents[1] / "reference/faults/photo-12-bit.png")
    assert (rgb.min(), rgb.max(), len(np.unique(rgb))) == (0, 255, 100)


def test_a_dark_picture_that_was_widened_to_16_bits_stays_dark(tmp_path):
    Image.fromarray(GREY[..., 0] // 8 * np.uint16(257)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), GREY // 8)


def test_a_12_bit_video_does_not_flicker(tmp_path):
    clean = [GREY // 8, GREY, GREY * 0, GREY // 32]
    frames = [Frame(time, f"{time}.png", 6, 10, "clip", time) for time in range(4)]
    for frame, levels in zip(frames, clean, strict=True):
        Image.fromarray(levels[..., 0] * np.uint16(16) + 3).save(tmp_path / frame.path)
    video = Dataset("clip", "images", tmp_path, {}, frames, [])
    np.testing.assert_array_equal([read_rgb(video, frame) for frame in frames], clean)


def test_missing_and_resized_images_are_found_without_decoding(tmp_path):
    frames = [Frame(number, f"{number}.png", 6, 10) for number in range(3)]
    dataset = Dataset("labels.json", "coco", tmp_path, {}, frames, [])
    Image.fromarray(RGB).save(tmp_path / "0.png")
    require_images(dataset.subset([0]))
    with pytest.raises(BadInput, match=r"2 of 3 images are missing, first image 1: .*1.png.*--images"):
        require_images(dataset)
    Image.fromarray(RGB[:3]).save(tmp_path / "1.png")
    with pytest.raises(BadInput, match="is 10x3"):
        require_images(dataset.subset([0, 1]))


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # turn clockwise to view
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_rgb(*one_frame(tmp_path / "a.png")), RGB)
    assert image_size(tmp_path / "a.png") == (6, 10)
    with pytest.raises(BadInput, match="EXIF"):
        read_rgb(*one_frame(tmp_path / "a.png", 10, 6))


def test_unusable_images(tmp_path):
    path = tmp_path / "a.png"
    with pytest.raises(BadInput, match=r"labels.json: image 7: .*a.png.*--images"):
        read_rgb(*one_frame(path))
    Image.fromarray(RGB).save(path)
    with pytest.raises(BadInput, match=r"image 7: .*12x6.*a.png is 10x6"):
        read_rgb(*one_frame(path, 6, 12))
    for content in (path.read_bytes()[:100], b"", b"<html>"):
        path.write_bytes(content)
        with pytest.raises(BadInput, match=r"a.png: not a readable image"):
            read_rgb(*one_frame(path))
    Image.fromarray(np.ones((6, 10), np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(BadInput, match="32-bit"):
        read_rgb(*one_frame(tmp_path / "a.tif"))


@pytest.mark.parametrize("encoding", ["npz", "flo", "kubric-png"])
@pytest.mark.parametrize("content", [b"", b"PIEH\x0a\0\0\0\x06\0\0\0short", b"PK\x03\x04cut"])
def test_damaged_flow(tmp_path, encoding, content):
    (tmp_path / "flow").write_bytes(content)
    with pytest.raises(BadInput, match="flow: not readable"):
        read_flow(*one_frame(tmp_path / "a.png", flow=FlowFile("flow", encoding, (-1, 1))))


@pytest.mark.parametrize(
    ("flow", "message"), [(np.zeros((10, 6, 2)), "shape"), (np.full((6, 10, 2), np.nan), "NaN")]
)
def test_unusable_flow(tmp_path, flow, message):
    np.savez(tmp_path / "flow.npz", flow=flow.astype(np.float16))
    with pytest.raises(BadInput, match=message):
        read_flow(*one_frame(tmp_path / "a.png", flow=FlowFile("flow.npz", "npz")))


def test_camera():
    assert camera_matrix(Frame(1, "", 128, 256)).tolist() == [[280, 0, 128], [0, 280, 64], [0, 0, 1]]
    known = Frame(1, "", 128, 256, intrinsics=(1, 2, 3, 4))
    assert camera_matrix(known).tolist() == [[1, 0, 3], [0, 2, 4], [0, 0, 1]]
