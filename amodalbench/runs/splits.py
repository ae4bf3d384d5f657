"""Find the splits that a run reads, and recognise a test scene in training data or behind weights."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.reading import locate, splits_of
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import key_of
from amodalbench.masks import rle
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins.inputs import files_of
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Split, Step, Training
from amodalbench.runs.weights import Header, read_header
from amodalbench.store.request import Request

FEWEST_PIXELS = 50  # smaller masks are equal by chance in a large set


class Splits:
    """A request's splits. `known` fingerprints, from earlier records, stand in for files that are absent."""

    def __init__(self, request: Request, known: Mapping[str, str] | None) -> None:
        self.request, self.known = request, known
        self.fingerprints: dict[str, str] = {}
        self.test_source = _source(request.test, "test", request.tier, request.images)

    def test(self, inputs: Collection[str] = ()) -> Split:
        return self._split(self.test_source, inputs)

    def train(self, inputs: Collection[str]) -> Split:
        source, test = self._training_source(), self.test_source
        split, name = self._split(source, inputs), f"{source} less {test}"
        if self._is_absent(source) or self._is_absent(test):
            left_out, key = frozenset[int](), (self.known or {}).get(name)
        else:
            left_out = frozenset() if is_one_split(source, test) else leaked_frames(source, test)
            key = key_of(sorted(left_out)) if left_out else None
        if left_out and len(left_out) == len(catalog.load(source).frames):
            raise BadInput(
                f"nothing is left to train on: all {len(left_out):,} images of {source} have the photo or "
                f"the masks of one in {test}, or share a video with one. To train and test on the same "
                "images on purpose, name one file for both."
            )
        if key:
            self.fingerprints[name] = key
        return replace(split, left_out=left_out, left_out_key=key)

    def _split(self, source: Source, inputs: Collection[str]) -> Split:
        files, labels, known = files_of(inputs), str(source), self.known or {}
        name = f"{labels} with {' and '.join(files)}" if files else labels
        if self._is_absent(source):
            found = {each: known.get(each, f"absent: {each}") for each in (labels, name)}
        else:
            found = {labels: catalog.fingerprint(source), name: catalog.fingerprint(source, files)}
            if found[labels] == known.get(labels) and known.get(name, found[name]) != found[name]:
                # A machine may hold the annotations alone, which is enough to show a result.
                found[name] = found[name] if catalog.has_images(source) else known[name]
        self.fingerprints |= found
        return Split(source, found[name], "images" in files)

    def _is_absent(self, source: Source) -> bool:
        expected = self.known is not None and (str(source) in self.known or source.kind == "official")
        return expected and not catalog.available(source)

    def _training_source(self) -> Source:
        request, test = self.request, self.test_source
        if request.train:
            source = _source(request.train, "train", request.tier, request.train_images)
            if source.kind == test.kind == "path" and test.images and not catalog.has_images(source):
                source = replace(source, images=test.images)
            return source
        if test.kind == "path" and "train" not in splits_of(Path(test.name)):
            raise BadInput(
                f"{request.method} needs training data, and {test.name} is a single split. "
                "Add --train DATASET (a name such as orbit-simple, or a file) or --weights FILE."
            )
        images = Path(request.train_images) if request.train_images else test.images
        return Source(test.name, "train", test.tier, images)


def is_one_split(first: Source, second: Source) -> bool:
    """Whether the user named one set of annotations twice."""
    if first.kind == second.kind == "path":
        one, other = (locate(Path(each.name), each.split) for each in (first, second))
        return one.resolve() == other.resolve() if Path(first.name).exists() else first.name == second.name
    return (first.name, first.split) == (second.name, second.split)


def _source(text: str, split: str, tier: str, images: str | None) -> Source:
    source = Source.parse(text, split, tier, Path(images) if images else None)
    path = Path(source.name)
    if source.kind == "path" and source.name != text and path.exists() and not splits_of(path):
        raise BadInput(f"{path} is a single split, so it has no {source.split!r}; name that split's own file")
    return source


def _frames_among(source: Source, digests: NDArray[np.uint64]) -> set[int]:
    """Return the positions of the frames that have one of these digests, and so show the same scene."""
    frames, own = _scene_digests(source)
    return set(frames[np.isin(own, digests)].tolist())


def _scene_digests(source: Source, photos: bool = True) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """Hash each frame's photo, its amodal masks together, its visible ones, and each occluded object.

    Return the position (N,) of each digest's frame, and the digests (N,).
    """
    return _hash_scenes(source, photos, catalog.fingerprint(source, ["images"]))


@lru_cache(maxsize=8)
def _hash_scenes(source: Source, photos: bool, fingerprint: str) -> tuple[NDArray[Any], NDArray[Any]]:
    dataset = catalog.load(source)
    texts = list(_mask_texts(dataset))
    if photos:
        texts += [(at, photo) for at, photo in enumerate(catalog.image_digests(dataset)) if photo]
    hashes = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for _, text in texts)
    return np.array([at for at, _ in texts], np.int64), np.frombuffer(hashes, "<u8")


def _mask_texts(dataset: Dataset) -> Iterator[tuple[int, str]]:
    for at, (frame, objects) in enumerate(zip(dataset.frames, dataset.by_frame, strict=True)):
        size = f"{frame.height} {frame.width} "
        for field in ("amodal", "visible"):
            together = [mask for each in objects if (mask := getattr(each, field))]
            if sum(map(rle.area, together)) >= FEWEST_PIXELS:
                yield at, size + " ".join(sorted(mask["counts"] for mask in together))
        for each in objects:  # so that a file with only some of a scene's objects is recognised too
            amodal, visible = each.amodal, each.visible
            if amodal and visible and FEWEST_PIXELS <= rle.area(visible) < rle.area(amodal):
                yield at, f"{size}{visible['counts']} of {amodal['counts']}"


def _is_made_here(source: Source) -> bool:
    return catalog.nature(source) in ("generated", "pasted") and not source.images


def leaked_frames(source: Source, test: Source) -> frozenset[int]:
    """Return the frames that show a scene of `test`. A video counts whole, as its frames are near copies."""
    made_here = _is_made_here(source) or _is_made_here(test)
    if made_here and not any(each.kind == "path" or each.images for each in (source, test)):
        return frozenset()  # no named set holds such a scene, and planning need not generate any
    copies = _frames_among(source, _scene_digests(test)[1])
    return frozenset(at for each in catalog.load(source).scenes() if copies.intersection(each) for at in each)


def trained_on(product: Keyed) -> str:
    """Name all that the weights behind it have seen, earliest first."""
    parts = []
    for step in product.steps():
        if pretrained := step.adapter.pretrained:
            parts.append(pretrained.trained_on)
        stated = [header.trained_on for header in _given_weights(step) if header.trained_on]
        if isinstance(step, Training):
            if step.adapter.start:
                parts.append(f"the weights {Path(step.adapter.start).name}")
            if start := step.adapter.settings.train.start:
                parts += stated or [f"the weights {Path(start).name}"]
            parts.append(step.split.name.removesuffix(":train"))
        elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
            parts += stated or ["not stated"]
    return " + ".join(dict.fromkeys(name for part in parts for name in part.split(" + ")))


def scenes_seen(step: Training) -> bytes:
    """Return the digests of its training scenes, and of those behind the weights that it starts from."""
    split = step.split
    # A set that is made here always has its masks, which spares every training decoding all its photos.
    frames, digests = _scene_digests(split.source, photos=not _is_made_here(split.source))
    inherited = [np.frombuffer(it.scenes, "<u8") for each in step.steps() for it in _given_weights(each)]
    return np.unique(np.concatenate([digests[~np.isin(frames, list(split.left_out))], *inherited])).tobytes()


def seen_test_frames(product: Keyed, test: Split) -> int:
    """Count the test frames that weights from `--weights` or `train.start` were trained on."""
    seen: set[int] = set()
    for header in (header for step in product.steps() for header in _given_weights(step)):
        if header.scenes:
            seen |= _frames_among(test.source, np.frombuffer(header.scenes, "<u8"))
        elif test.name.removesuffix(":train") in header.trained_on.split(" + "):  # an earlier release's file
            return len(test.load().frames)
    return len(seen)


def _given_weights(step: Step) -> Iterator[Header]:
    """Yield the header of the user's weights file, if the step has one. A record may outlive the file."""
    path = None
    if isinstance(step, Training) and step.adapter.settings.train.start:
        path = local_file(step.adapter.settings.train.start)
    elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
        path = step.weights.path
    if path and (header := read_header(path)):
        yield header
