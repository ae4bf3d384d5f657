"""A completion method as the runner sees it, and the test items that it is run on."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

from amodalbench.data.schema import Instance
from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask
from amodalbench.plugins.completion import CompletionNetwork, Rule, Tensors
from amodalbench.plugins.track import Lazy, Track
from amodalbench.settings import Crop
from amodalbench.tasks.completion.tracks import TrackReader, visible_mask

# A union with a visible mask: the EoRaS paper's PP and PP*.
Post = Literal["none", "true-visible", "predicted-visible"]


class TestTrack(NamedTuple):
    addresses: list[dict[str, Any]]  # per frame, the fields that name the prediction
    track: Track
    given_visible: Sequence[Mask]  # for post-processing; the method itself gets `track` alone


class TestTracks:
    def __init__(self, reader: TrackReader, address: Callable[[Instance], dict[str, Any]]) -> None:
        self.reader, self.address = reader, address

    def __len__(self) -> int:
        return len(self.reader.tracks)

    def __getitem__(self, index: int) -> TestTrack:
        instances = self.reader.tracks[index]
        addresses = [self.address(instance) for instance in instances]
        return TestTrack(addresses, self.reader.track(instances), Lazy(visible_mask, instances))


class CompletionModel(nn.Module):
    def __init__(self, method: Rule | CompletionNetwork, crop: Crop, post: Post = "none") -> None:
        super().__init__()
        self.method, self.crop, self.post = method, crop, post

    def load_pretrained(self) -> None:
        self.method.load_pretrained()

    def forward(self, batch: list[Tensors]) -> dict[str, Tensor]:
        assert isinstance(self.method, CompletionNetwork)
        return self.method.loss(*batch)

    def predict(self, item: TestTrack) -> list[dict[str, Any]]:
        name, track = self.method.info.name, item.track
        masks = []
        for time, outputs in enumerate(self._outputs(track)):
            if "amodal" not in outputs:
                raise RunFailed(f"{name} returned no `amodal` output")
            amodal = np.asarray(outputs["amodal"])
            if amodal.shape != (track.height, track.width) or amodal.dtype != np.bool_:
                raise RunFailed(
                    f"{name} returned a {amodal.dtype} mask of shape {amodal.shape}; "
                    f"it must be boolean, in the full frame {(track.height, track.width)}"
                )
            if self.post == "true-visible":
                amodal = amodal | item.given_visible[time]
            elif self.post == "predicted-visible":
                if "visible" not in outputs:
                    raise BadInput(f"post=predicted-visible needs a visible mask, and {name} predicts none")
                amodal = amodal | outputs["visible"]
            masks.append(rle.encode(amodal))
        if len(masks) != len(track):
            raise RunFailed(f"{name} returned {len(masks)} masks for a track of {len(track)} frames")
        return [
            {**address, "segmentation": mask} for address, mask in zip(item.addresses, masks, strict=True)
        ]

    def _outputs(self, track: Track) -> Iterator[dict[str, Mask]]:
        if isinstance(self.method, Rule):
            return ({"amodal": mask} for mask in self.method.complete(track))
        wanted = ("amodal", "visible") if self.post == "predicted-visible" else ("amodal",)
        return self.method.predict(track, self.crop, wanted)
