import re
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from predict_files import read_mask

from amodalbench.errors import BadInput
from amodalbench.predict.video import extract_frames, write_video

HEIGHT, WIDTH = 48, 64


def picture(time):
    """Noise, with a red block at the top left whose width tells the time."""
    rgb = np.random.default_rng(time).integers(60, 100, (HEIGHT, WIDTH, 3), np.uint8)
    rgb[:16, : 16 + time] = 255, 0, 0
    return rgb


def film(path, frames=20, turn=0, mirror=False, codec="libx264", rate=10, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width, stream.pix_fmt = HEIGHT, WIDTH, "yuv420p"
        if turn or mirror:
            stream.set_display_rotation(turn, hflip=mirror)
        for time in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(time), "rgb24")))
        container.mux(stream.encode())
    return path


def red(path):
    return np.asarray(Image.open(path))[..., 0] > 150


@pytest.mark.parametrize(
    ("turn", "mirror"), [(0, False), (90, False), (-90, False), (180, False), (90, True)]
)
def test_frames_are_turned_as_the_file_asks(turn, mirror, tmp_path):
    extract_frames(film(tmp_path / "a.mov", 1, turn, mirror), tmp_path / "out", slice(None))
    expected = np.rot90(picture(0)[..., 0] > 150, turn // 90)  # both count anticlockwise
    assert (red(tmp_path / "out/frame_000000.jpg") != (expected[:, ::-1] if mirror else expected)).sum() < 40


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4"), ("a.ts", "libx264")]
)
def test_other_containers_give_every_frame(name, codec, tmp_path):
    assert extract_frames(film(tmp_path / name, codec=codec), tmp_path / "out", slice(None)) == 10
    assert len(list((tmp_path / "out").iterdir())) == 20


def test_a_title_that_is_not_utf8_is_ignored_and_an_unknown_codec_is_refused(tmp_path):
    content = (path := film(tmp_path / "a.mp4", 2)).read_bytes()
    path.write_bytes(content.replace(b"VideoHandler", "Vidéo d'été ".encode("latin-1")))
    assert extract_frames(path, tmp_path / "out", slice(None)) == 10
    path.write_bytes(content.replace(b"avc1", b"what"))
    with pytest.raises(BadInput, match="no video track that FFmpeg can decode"):
        extract_frames(path, tmp_path / "other", slice(None))


def test_a_clip_that_was_trimmed_at_an_open_key_frame_is_not_damaged(tmp_path):
    settings = {"x264-params": "keyint=10:open-gop=1:b-adapt=0"}
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, settings, height=HEIGHT, width=WIDTH)
        frames = [av.VideoFrame.from_ndarray(picture(0), "rgb24") for _ in range(30)]
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        container.mux(packets[[at for at, it in enumerate(packets) if it.is_keyframe][1] :])
    extract_frames(path, tmp_path / "out", slice(None))
    assert len(list((tmp_path / "out").iterdir())) == 20


def test_wide_pixels_keep_the_coordinates_that_cvat_gives_them(tmp_path):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, height=HEIGHT, width=WIDTH)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture(0), "rgb24")), *stream.encode()])
    extract_frames(path, tmp_path / "out", slice(None))
    assert red(tmp_path / "out/frame_000000.jpg").shape == (HEIGHT, WIDTH)


def test_a_slow_film_whose_frames_have_no_duration_is_whole(tmp_path):
    assert (
        extract_frames(film(tmp_path / "a.wmv", 6, codec="wmv2", rate=1), tmp_path / "out", slice(None)) == 1
    )
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_odd_sides_and_a_long_stride_give_a_video_too(tmp_path):
    Image.fromarray(picture(0)[:47, :63]).save(tmp_path / "odd.png")
    write_video(tmp_path / "a.mp4", [tmp_path / "odd.png"] * 2, Fraction(1, 3600))
    extract_frames(tmp_path / "a.mp4", tmp_path / "out", slice(None))
    assert (red(tmp_path / "out/frame_000001.jpg") != (picture(0)[..., 0] > 150)).sum() < 40


def test_the_frames_before_a_cut_can_be_had(tmp_path):
    path = film(tmp_path / "a.mkv", 40)
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with pytest.raises(BadInput, match="at frame") as refusal:
        extract_frames(path, tmp_path / "all", slice(None))
    stop = int(re.search(r"at frame (\d+)", str(refusal.value))[1])
    extract_frames(path, tmp_path / "out", slice(stop))
    assert len(list((tmp_path / "out").iterdir())) == stop > 10


def test_a_range_with_a_stride_gives_those_frames_and_a_video_of_them(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "my: clip.MP4")
    Path("masks").mkdir()
    for time in (3, 8, 13):
        Image.fromarray(picture(time)[..., 0] > 150).save(f"masks/frame_{time:06d}.png")
    words = "--masks", "masks", "--frames", "3:18", "--stride", 5, "--export", "cvat", "--out", "out"
    assert cli("predict", "vm", "my: clip.MP4", *words)[1].startswith("3 mask(s) in 3 image(s)")
    for time in (3, 8, 13):
        mask = read_mask(f"out/masks/1/frame_{time:06d}.png")
        assert (red(f"out/images/frame_{time:06d}.jpg") != mask).sum() < 40
    assert cli("evaluate", "out/cvat.xml", "out")[0] == 0
    with av.open("out/overlay.mp4") as container:
        (stream,) = container.streams
        assert (stream.codec.name, stream.pix_fmt, stream.frames, stream.average_rate) == (
            "h264",
            "yuv420p",
            3,
            2,
        )
        first = next(container.decode(stream)).to_ndarray(format="bgr24")
    assert cv2.absdiff(first, cv2.imread("out/overlays/frame_000003.jpg")).mean() < 6
    content = Path("out/overlay.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")  # so that a browser starts before it has it all
    assert (
        "ends before frame 50"
        in cli("predict", "vm", "my: clip.MP4", "--masks", "masks", "--frames", "50:")[2]
    )


@pytest.mark.parametrize("name", ["plain.mp4", "streamed.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_file_that_is_cut_short_is_refused(name, kept, tmp_path):
    path = film(tmp_path / name, 40, **({"movflags": "faststart"} if name == "streamed.mp4" else {}))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadInput, match=f"{name} is (damaged|cut short)"):
        extract_frames(path, tmp_path / "out", slice(None))


def test_damage_in_the_middle_is_not_painted_over(tmp_path):
    content = bytearray((path := film(tmp_path / "a.mp4", 40)).read_bytes())
    middle = (content.index(b"mdat") + content.index(b"moov")) // 2
    content[middle : middle + 2000] = bytes(2000)
    path.write_bytes(content)
    with pytest.raises(BadInput, match="damaged"):
        extract_frames(path, tmp_path / "out", slice(None))


def test_a_frame_that_lacks_a_slice_is_not_painted_over(tmp_path):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, {"x264-params": "slices=3:bframes=0"})
        stream.height, stream.width, stream.pix_fmt = HEIGHT, WIDTH, "yuv420p"
        frames = [av.VideoFrame.from_ndarray(picture(time), "rgb24") for time in range(5)]
        container.mux([packet for frame in (*frames, None) for packet in stream.encode(frame)])
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][2]
    content = bytearray(path.read_bytes())
    second = start + 4 + int.from_bytes(content[start : start + 4])  # Each slice follows its length.
    content[second + 4] = 12  # This type marks it as filler, which decoders skip.
    path.write_bytes(content)
    with pytest.raises(BadInput, match="damaged at frame 2"):
        extract_frames(path, tmp_path / "out", slice(None))


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "other.mp4")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(BadInput, match="not a video"):
        extract_frames(Path("list.mp4"), tmp_path / "out", slice(None))
