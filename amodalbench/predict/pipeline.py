"""Carry out `amodalbench predict`: from a photo, a folder or a video file to an output folder."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from amodalbench.data.loose import read_frames
from amodalbench.data.schema import Dataset
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.predict import output, videos
from amodalbench.predict.exports import IMAGES, write_export
from amodalbench.predict.finder import Finder, Wanted
from amodalbench.predict.objects import FOUND, Found, add_found, add_given, what_is_missing
from amodalbench.predict.output_folder import draft_folder, move_to, move_to_default
from amodalbench.predict.predictor import Predictor, by_frame, with_order


@dataclass(frozen=True, kw_only=True)
class Options(Wanted):
    """Each field is the command's option of that name."""

    masks: Path | None = None
    category: str | None = None
    video: bool | None = None
    frames: slice = field(default_factory=lambda: slice(None))  # with the stride as its step
    attention: bool = False
    export: str | None = None
    out: Path | None = None


class Written(NamedTuple):
    folder: Path
    masks: int
    images: int


def predict_files(predictor: Predictor, finder: Finder, images: Path, options: Options) -> Written:
    adapter = predictor.adapter
    if options.attention and not hasattr(adapter.method, "attention_maps"):
        raise BadInput(f"--attention needs a mask head with `attention_maps`, and {adapter.name} has none")
    found = Found.beside(options.masks) if options.masks else Found()
    video = options.video
    if video is None:
        video = videos.is_video(images) or bool(options.prompts or (options.masks and found.video))
    with draft_folder(options.out) as draft:
        rate = (
            videos.extract_frames(images, draft / IMAGES, options.frames) if videos.is_video(images) else None
        )
        dataset, numbers = _read(
            images, draft, predictor, video and adapter.task == "completion", options.frames
        )
        if options.masks:
            add_given(dataset, predictor, options.masks, found, options.category)
        elif adapter.task == "completion":
            found = add_found(dataset, predictor, finder, options, options.category)
            if missing := what_is_missing(dataset, options):
                say(missing)
        count = _predict_and_write(draft, predictor, dataset, numbers, found, options)
        if rate:
            overlays = (draft / "overlays" / f"{frame.id}.jpg" for frame in dataset.frames)
            videos.write_video(draft / "overlay.mp4", overlays, rate)
        elif options.export:  # with its pictures, an export opens anywhere
            (draft / IMAGES).mkdir()
            for frame in dataset.frames:
                shutil.copyfile(dataset.root / frame.path, draft / IMAGES / frame.path)
        if options.out:
            folder = move_to(draft, options.out)
        else:
            inputs = [each for each in (images, options.masks, predictor.weights) if each]
            folder = move_to_default(draft, images, adapter.name, inputs)
    return Written(folder, count, len(dataset.frames))


def _read(
    images: Path, draft: Path, predictor: Predictor, video: bool, chosen: slice
) -> tuple[Dataset, range]:
    """Return the chosen frames, and their numbers for an export."""
    if videos.is_video(images):
        dataset = read_frames(draft / IMAGES, predictor.categories, video)
        frames, name, first, step = dataset.frames, images.stem, chosen.start or 0, chosen.step or 1
    else:
        dataset = read_frames(images, predictor.categories, video and images.is_dir())
        frames, name, first, step = dataset.frames[chosen], images.resolve().name, 0, 1
    if not frames:
        raise BadInput(f"{images} ends before frame {chosen.start}")
    if frames[0].video_id is not None:
        frames = [msgspec.structs.replace(it, video_id=name, index=time) for time, it in enumerate(frames)]
    return replace(dataset, name=str(images), frames=frames), range(first, first + step * len(frames), step)


def _predict_and_write(
    folder: Path, predictor: Predictor, dataset: Dataset, numbers: range, found: Found, options: Options
) -> int:
    """Return how many masks were written."""
    completes = predictor.adapter.task == "completion"
    if completes and predictor.lacks_classes(dataset):
        say(f"{predictor.adapter.name} does best with a --category: {', '.join(predictor.classes.values())}.")
    records = predictor.predict(dataset, f"predict {predictor.adapter.name}")
    labelled = [
        (frame, with_order(found.labelled(frame, objects, options.category) if completes else objects))
        for frame, objects in zip(dataset.frames, by_frame(dataset, records, options.min_score), strict=True)
    ]
    count = sum(len(objects) for _, objects in labelled)
    if not completes:
        output.write_predictions_file(folder, records, dataset.categories)
        if not count:
            say("No detection scores enough; --min-score lowers the bar.")
    elif options.export or not (options.masks or options.prompts or options.everything):
        output.write_predictions_file(folder, *output.as_detections(labelled))
    else:
        output.write_predictions_file(folder, records)
    finds = completes and not options.masks
    output.write_pictures(folder, dataset, labelled, visible=finds)
    output.write_order(folder, labelled)
    if finds:
        (folder / "visible" / FOUND).write_bytes(msgspec.json.encode(found))
    if options.attention:
        output.write_attention(folder, predictor, dataset, labelled)
    if options.export:
        write_export(options.export, folder, labelled, numbers)
    return count
