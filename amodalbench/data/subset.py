"""A part of a dataset, for methods that pay for each picture they train on."""

import dataclasses

from msgspec.structs import replace

from amodalbench.data.schema import Dataset


def some_scenes(dataset: Dataset, count: int | None) -> Dataset:
    """`count` whole stills or videos, or all. They are evenly spaced, since files are often sorted."""
    owners = [(at if frame.video_id is None else frame.video_id) for at, frame in enumerate(dataset.frames)]
    scenes = list(dict.fromkeys(owners))
    if count is None or count >= len(scenes):
        return dataset
    chosen = {scenes[number * len(scenes) // count] for number in range(count)}
    kept = [at for at, owner in enumerate(owners) if owner in chosen]
    instances = [replace(each, frame=new) for new, old in enumerate(kept) for each in dataset.by_frame[old]]
    return dataclasses.replace(dataset, frames=[dataset.frames[at] for at in kept], instances=instances)
