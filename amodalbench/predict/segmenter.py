"""Get visible masks from SAM 2.1, for pictures that come without any."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.data.loose import add_objects
from amodalbench.data.mask_images import MAX_OBJECTS
from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset, Id
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.nn import sam
from amodalbench.predict import proposals
from amodalbench.predict.predictor import with_progress
from amodalbench.predict.proposals import Logits, Proposal

# Without prompts, the largest segments become objects. In a video each costs a pass in every frame.
MOST_FOUND, MOST_TRACKED = 20, 8
_POINTS_FOR_ALL, _POINTS_AROUND, _POINTS_PER_FRAME = 128, 64, 32
_POINTS_AT_ONCE = 4  # larger batches leave the processor's cache, and are slower for each point


@dataclass(frozen=True)
class Prompts:
    """Each marks one object, in pixels of the upright picture. They are numbered from 1, boxes first."""

    boxes: Sequence[Sequence[float]] = ()  # x0, y0, x1, y1
    points: Sequence[Sequence[float]] = ()  # x, y

    def __len__(self) -> int:
        return len(self.boxes) + len(self.points)

    def check(self, dataset: Dataset) -> None:
        height, width = dataset.frames[0].height, dataset.frames[0].width
        if self and len(dataset.frames) > 1 and dataset.frames[0].video_id is None:
            raise BadInput(
                "boxes and points belong to one photo, or to a video's first frame; not to --stills"
            )
        if any(len(box) != 4 for box in self.boxes) or any(len(point) != 2 for point in self.points):
            raise BadInput("a box is four numbers, x0 y0 x1 y1, and a point is two, x y")
        if len(self) > MAX_OBJECTS:
            raise BadInput(f"there are {len(self)} boxes and points, and the limit is {MAX_OBJECTS}")
        for x0, y0, x1, y1 in self.boxes:
            if not (min(x1, width) - max(x0, 0) > 1 and min(y1, height) - max(y0, 0) > 1):
                raise BadInput(
                    f"the box {x0:g} {y0:g} {x1:g} {y1:g} encloses nothing in a {width}x{height} image. "
                    "Give left, top, right and bottom, in pixels."
                )
        for x, y in self.points:
            if not (0 <= x < width and 0 <= y < height) or (0 < x < 1 and 0 < y < 1):
                raise BadInput(f"the point {x:g} {y:g} is not a pixel of a {width}x{height} image")


class Segmented(NamedTuple):
    """One frame's visible masks. None overlaps another, and none is empty."""

    objects: dict[int, Rle]  # by number
    neighbours: list[Rle]  # other things, which may hide the objects


class Segmenter:
    def __init__(self, device: torch.device, size: int = 512) -> None:
        self.size, self.device = size, device
        with torch.random.fork_rng([]):
            self.model = sam.build_sam(size, video=True)
        sam.load_released(self.model)
        self.model.to(self.device)

    def annotate(self, dataset: Dataset, prompts: Prompts, category: Id, neighbours: bool) -> None:
        """Add the objects to `dataset`, and the `neighbours` as objects with negative numbers."""
        frames, video = dataset.frames, dataset.frames[0].video_id is not None
        pictures = (read_rgb(dataset, frame) for frame in frames)
        found = self.segment(pictures, prompts, video=video, neighbours=neighbours)
        for position, (objects, others) in enumerate(with_progress(found, len(frames), "segment")):
            numbers = count(-1 - len(dataset.instances), -1)  # none recurs, since none is tracked
            add_objects(dataset, position, objects | dict(zip(numbers, others, strict=False)), category)

    @torch.inference_mode()
    def segment(
        self, frames: Iterable[Rgb], prompts: Prompts, *, video: bool, neighbours: bool
    ) -> Iterator[Segmented]:
        """In a video the first frame's objects are tracked, and neighbours are sought in each frame."""
        session = None
        for time, rgb in enumerate(frames):
            pixels = sam.pixel_values(rgb, self.size).to(self.device)
            features = self.model.get_image_features(pixels[None], return_dict=True)
            others = None
            if session is not None:
                objects = self._tracked(session, time, pixels, features)
            elif prompts:
                objects = self._prompted(features, prompts, *rgb.shape[:2])
            else:
                found = self._search(features, [], _POINTS_FOR_ALL)
                most = MOST_TRACKED if video else MOST_FOUND
                objects, others = found[:most], found[most:]
            if neighbours and others is None:
                others = self._search(features, objects, _POINTS_PER_FRAME if video else _POINTS_AROUND)
            masks = proposals.separate(objects, others if others and neighbours else [], *rgb.shape[:2])
            numbered = {at + 1: mask for at, mask in enumerate(masks[: len(objects)]) if rle.area(mask)}
            yield Segmented(numbered, [mask for mask in masks[len(objects) :] if rle.area(mask)])
            if video and session is None:
                if not numbered:
                    return
                session = self._session(masks[: len(objects)])
                self._tracked(session, time, pixels, features)

    def _prompted(self, features: Any, prompts: Prompts, height: int, width: int) -> list[Logits]:
        scale = np.array([self.size / width, self.size / height])
        found, claims = [], []
        for box in prompts.boxes:
            corners = np.clip(np.reshape(box, (2, 2)) * scale, 0, self.size)
            found.append(self._decode(features, boxes=corners.reshape(1, 4))[0][0].logits)
            claims.append(proposals.box_fit(found[-1], corners / 4))
        for point in prompts.points:  # it may mean a part or the whole, so SAM offers three
            (offers,) = self._decode(features, points=np.array([point]) * scale)
            found.append(max(offers, key=lambda offer: offer.quality).logits)
            claims.append(0)
        # A chair's box and that of the person on it may both give the person, who goes to the closer box.
        return proposals.without_duplicates(found, claims)

    def _search(self, features: Any, objects: list[Logits], budget: int) -> list[Logits]:
        """Find other things, largest first: around the `objects`, or everywhere if there are none."""
        side = self.size // 4
        points, sound = proposals.points_to_try(objects, side, budget), list[Proposal]()
        for _ in range(budget // _POINTS_AT_ONCE):
            if not len(points):
                break
            tried, points = points[:_POINTS_AT_ONCE], points[_POINTS_AT_ONCE:]
            for offers in self._decode(features, points=4 * tried + 1.5):
                sound += filter(proposals.is_sound, offers)
                best = max(offers, key=lambda offer: offer.quality)
                if proposals.is_sound(best) and (best.logits > 0).mean() < 0.5:  # or it may cover objects
                    points = points[best.logits[points[:, 1], points[:, 0]] <= 0]
        return proposals.choose(sound, objects)

    def _decode(
        self, features: Any, points: NDArray[Any] | None = None, boxes: NDArray[Any] | None = None
    ) -> list[list[Proposal]]:
        """Return three proposals for each of `points` (N, 2), or one for each of `boxes` (N, 4)."""
        model, (*fine, coarse) = self.model, features.fpn_hidden_states
        maps = [
            each.permute(1, 2, 0).unflatten(2, tuple(size))
            for each, size in zip(
                [*fine, coarse + model.no_memory_embedding], model.backbone_feature_sizes, strict=True
            )
        ]
        prompt = torch.tensor(boxes if points is None else points, dtype=torch.float32, device=self.device)[
            None
        ]
        if points is None:
            sparse, dense = model.prompt_encoder(None, None, prompt, None)
        else:
            inside = torch.ones_like(prompt[..., :1], dtype=torch.int)
            sparse, dense = model.prompt_encoder(prompt[:, :, None], inside, None, None)
        logits, qualities, *_ = model.mask_decoder(
            image_embeddings=maps[-1],
            image_positional_embeddings=model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=points is not None,
            high_resolution_features=maps[:-1],
        )
        pairs = zip(logits[0].cpu().numpy(), qualities[0].tolist(), strict=True)
        return [list(map(Proposal, masks, scores)) for masks, scores in pairs]

    def _session(self, masks: list[Rle]) -> Any:
        from transformers import Sam2VideoInferenceSession

        session = Sam2VideoInferenceSession(
            inference_device=self.device, inference_state_device=self.device, dtype=torch.float32
        )
        for number, mask in enumerate(masks, 1):
            square = cv2.resize(
                rle.decode(mask).astype(np.float32), (self.size,) * 2, interpolation=cv2.INTER_AREA
            )
            session.add_mask_inputs(session.obj_id_to_idx(number), 0, torch.tensor(square >= 0.5)[None, None])
            session.obj_with_new_inputs.append(number)
        return session

    def _tracked(self, session: Any, time: int, pixels: Tensor, features: Any) -> list[Logits]:
        encoded = {
            "vision_feats": features.fpn_hidden_states,
            "vision_pos_embeds": features.fpn_position_encoding,
        }
        session.cache.cache_vision_features(time, encoded)  # or the frame would be encoded twice
        logits = self.model(session, frame_idx=time, frame=pixels).pred_masks
        # The session would keep every frame, though SAM looks back only so far.
        del session.processed_frames[time]
        for outputs in session.output_dict_per_obj.values():
            outputs["non_cond_frame_outputs"].pop(
                time - self.model.config.max_object_pointers_in_encoder, None
            )
        return list(logits[:, 0].cpu().numpy())
