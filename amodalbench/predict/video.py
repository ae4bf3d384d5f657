"""Save a video file's frames as images, and write images as a video file."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from amodalbench.data.pixels import Rgb, read_image
from amodalbench.errors import BadInput
from amodalbench.masks.rle import checked_size

VIDEOS = tuple(".3gp .avi .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv".split())  # noqa: SIM905
# FFmpeg goes by content, and some of its other formats are playlists, which would open other files or hosts.
_FORMATS = {"format_whitelist": "asf,avi,matroska,mov,mpeg,mpegts"}
_MISSING_SECONDS = 0.25  # a file whose content ends this long before its stated duration is cut short


def extract_frames(path: Path, folder: Path, frames: slice) -> Fraction:
    """Save the chosen frames upright, under CVAT's names, and return how many of them make a second."""
    folder.mkdir()
    try:
        with av.open(str(path.absolute()), container_options=_FORMATS, metadata_errors="ignore") as container:
            if not (stream := container.streams.best("video")) or not stream.codec_context:
                raise BadInput(f"{path} has no video track that FFmpeg can decode")
            rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
            decoded = enumerate(_decode(path, container, stream, rate))
            for number, frame in islice(decoded, frames.start, frames.stop, frames.step):
                save_photo(folder / f"frame_{number:06d}.jpg", _upright(frame, stream))
    except av.FFmpegError as error:
        raise BadInput(f"{path} is damaged, or is not a video ({error.strerror})") from None
    if not any(folder.iterdir()):
        raise BadInput(f"{path} ends before frame {frames.start or 0}")
    return rate / (frames.step or 1)


def save_photo(path: Path, rgb: Rgb) -> None:
    Image.fromarray(rgb).save(path, "JPEG", quality=95, subsampling=0)


def _decode(path: Path, container: Any, stream: Any, rate: Fraction) -> Iterator[Any]:
    """Yield the stream's frames. By itself FFmpeg would paint over damage, and stop early without a word."""
    checked_size(path, stream.height, stream.width)
    stream.thread_type = "NONE"  # With its default threads, H.264's decoder reports no broken frame.
    end, decoded = 0.0, 0  # in seconds, and in frames
    for packet in container.demux():  # the stated duration may be the sound's
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            for frame in packet.decode():
                if packet.is_corrupt or frame.is_corrupt:
                    raise BadInput(f"{path} is damaged at frame {decoded}; --frames can stop there")
                yield frame
                decoded += 1
    # Some formats don't say how long the last frame lasts.
    if end < (container.duration or 0) / av.time_base - max(_MISSING_SECONDS, 1 / float(rate)):
        raise BadInput(f"{path} is cut short, at frame {decoded}; --frames can stop there")


def _upright(frame: Any, stream: Any) -> Rgb:
    """Return the frame turned or mirrored as the file asks. As in CVAT, wide pixels are not stretched."""
    rgb = frame.to_ndarray(width=stream.width, height=stream.height, format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return rgb
    # The matrix takes a pixel (x, y) to (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(b) > abs(a):
        rgb, a, d = rgb.transpose(1, 0, 2), c, b
    return rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def write_video(path: Path, images: Iterable[Path], rate: Fraction) -> None:
    """Write H.264 in 4:2:0 with the index first, which is the form that browsers and players all open."""
    with av.open(str(path.absolute()), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate.limit_denominator(1001) or 1, {"preset": "veryfast"})
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", Colorspace.ITU709
        for number, rgb in enumerate(map(read_image, images)):
            # 4:2:0 needs even sides.
            even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
            if number == 0:
                stream.height, stream.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24").reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
