"""Recognise a test scene wherever it turns up: in training data, in validation data, or behind weights."""

import base64
import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.schema import Dataset
from amodalbench.masks import runs

FEWEST_PIXELS = 50  # smaller masks are equal by chance in a large set

Digests = NDArray[np.uint64]


class SceneDigests(NamedTuple):
    """Two frames show the same scene if they share a digest. A frame has several."""

    frames: NDArray[np.int64]  # (N,) positions in the dataset
    digests: Digests  # (N,)

    def frames_among(self, others: Digests) -> set[int]:
        return set(self.frames[np.isin(self.digests, others)].tolist())


def scene_digests(source: Source, photos: bool = True) -> SceneDigests:
    """Hash each frame's photo, its amodal masks together, its visible ones, and each occluded object."""
    return _scene_digests(source, photos, catalog.fingerprint(source, ["images"]))


@lru_cache(maxsize=8)
def _scene_digests(source: Source, photos: bool, fingerprint: str) -> SceneDigests:
    dataset = catalog.load(source)
    texts = list(_mask_texts(dataset))
    if photos:
        texts += [(at, photo) for at, photo in enumerate(catalog.image_digests(dataset)) if photo]
    hashes = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for _, text in texts)
    return SceneDigests(np.array([at for at, _ in texts], np.int64), np.frombuffer(hashes, "<u8"))


def _mask_texts(dataset: Dataset) -> Iterator[tuple[int, str]]:
    masks = [mask for each in dataset.instances for mask in (each.amodal, each.visible) if mask]
    area = dict(zip(map(id, masks), runs.areas(masks).tolist(), strict=True))
    for at, (frame, objects) in enumerate(zip(dataset.frames, dataset.by_frame, strict=True)):
        size = f"{frame.height} {frame.width} "
        for field in ("amodal", "visible"):
            together = [mask for each in objects if (mask := getattr(each, field))]
            if sum(area[id(mask)] for mask in together) >= FEWEST_PIXELS:
                yield at, size + " ".join(sorted(mask["counts"] for mask in together))
        for each in objects:  # so that a file with only some of a scene's objects is recognised too
            amodal, visible = each.amodal, each.visible
            if amodal and visible and FEWEST_PIXELS <= area[id(visible)] < area[id(amodal)]:
                yield at, f"{size}{visible['counts']} of {amodal['counts']}"


def is_made_here(source: Source) -> bool:
    return catalog.nature(source) in ("generated", "pasted") and not source.images


def leaked_frames(source: Source, test: Source) -> frozenset[int]:
    """Return the frames that show a scene of `test`. A video counts whole, as its frames are near copies."""
    made_here = is_made_here(source) or is_made_here(test)
    if made_here and not any(each.kind == "path" or each.images for each in (source, test)):
        return frozenset()  # no named set holds such a scene, and planning need not generate any
    copies = scene_digests(source).frames_among(scene_digests(test).digests)
    if not copies:
        return frozenset()
    frames = catalog.load(source).frames
    videos = {frames[at].video_id for at in copies} - {None}
    return frozenset(copies | {at for at, frame in enumerate(frames) if frame.video_id in videos})


def pack(digests: Digests) -> str:
    """Encode them for the header of a weights file."""
    return base64.b64encode(np.unique(digests).astype("<u8").tobytes()).decode()


def unpack(text: str) -> Digests:
    return np.frombuffer(base64.b64decode(text), "<u8")
