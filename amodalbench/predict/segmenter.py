"""Get visible masks from SAM 2.1: at prompts, by a search, and by tracking."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from pycocotools import mask as coco

from amodalbench.data.pixels import Rgb
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask, Rle
from amodalbench.nn import occluders, sam
from amodalbench.nn.occluders import Logits, propose

Rows = Sequence[Sequence[float]]

# These are far below SAM's own 0.88 and 0.95: it is surer of an ear than of the elephant.
MIN_QUALITY, MIN_STABILITY = 0.3, 0.7
MIN_AREA = 1 / 500  # of the picture
SAME_IOU = 0.7  # beyond it, two prompts have found one object
SPECK = 0.01  # of an object
_FRAMES_REMEMBERED = 4  # SAM's own 7 take half as long again, and track DAVIS's two clips no better
_BLUR = 0.5  # in cells
_GRID = 11  # points along each side of the picture
_LEAST_POINTS = 6  # around an object


class Segmenter:
    def __init__(self, device: torch.device, size: int = 512) -> None:
        self.size, self.device = size, device
        with torch.random.fork_rng([]):
            self.model = sam.build_sam(size, video=True)
        sam.load_released(self.model)
        self.model.to(self.device)
        self.model.num_maskmem = _FRAMES_REMEMBERED

    def encode(self, rgb: Rgb) -> Any:
        """Return the picture's features, which all the other calls take."""
        pixels = sam.pixel_values(rgb, self.size).to(self.device)
        return self.model.get_image_features(pixels[None], return_dict=True)

    def prompted(self, features: Any, boxes: Rows, points: Rows, height: int, width: int) -> list[Logits]:
        """Return a mask for each box and then each point. Of two that find one object, one is empty."""
        scale = np.array([self.size / width, self.size / height])
        maps, found, claims = self._maps(features), [], []
        for box in boxes:
            start, end = np.clip(np.reshape(box, (2, 2)) * scale, 0, self.size)
            found.append(logits := self._in_box(maps, np.r_[start, end]))
            extent: Any = 4.0 * np.array([cv2.boundingRect((logits > 0).view(np.uint8))])  # in pixels
            claims.append(coco.iou(extent, np.r_[start, end - start][None], [0]).item())
        for point in points:  # it may mean a part or the whole, so SAM offers three
            (offers,) = propose(self.model, maps, np.array([point]) * scale)
            found.append(max(offers, key=lambda offer: offer.quality).logits)
            claims.append(0)
        # A chair's box and that of the person on it may both give the person, who goes to the closer box.
        return _without_duplicates(found, claims)

    def everything(self, features: Any) -> list[Logits]:
        """Return the things that a grid of points finds, largest first."""
        along = (np.arange(_GRID) + 0.5) * self.size / _GRID
        grid = np.dstack(np.meshgrid(along, along)).reshape(-1, 2)
        offers = [it for some in propose(self.model, self._maps(features), grid) for it in some]
        sound = [it.logits for it in offers if it.quality >= MIN_QUALITY and it.stability >= MIN_STABILITY]
        return occluders.separate_things([each for each in sound if (each > 1).mean() >= MIN_AREA], [])

    def occluders_near(self, features: Any, objects: Sequence[Logits], points: int) -> list[Logits]:
        """Return the other things around the objects, from about this many points in all."""
        masks = [each > 0 for each in objects if each.max() > 0]
        if not masks:
            return []
        each = int(np.clip(points // len(masks), _LEAST_POINTS, occluders.POINTS))
        return occluders.find_occluders(self.model, self._maps(features), masks, each)

    def _in_box(self, maps: list[torch.Tensor], box: Any) -> Logits:
        """Refine SAM's first mask and smooth it, which leaves a quarter of its holes and crumbs."""
        ((first,),) = propose(self.model, maps, box[None])
        ((second,),) = propose(self.model, maps, box[None], first.logits)
        return cv2.GaussianBlur(second.logits, (0, 0), _BLUR) + np.float32(occluders.UNSURE)

    def _maps(self, features: Any) -> list[torch.Tensor]:
        """Turn the tracker's sequences of features into the maps that `propose` takes."""
        *fine, coarse = features.fpn_hidden_states
        levels = [*fine, coarse + self.model.no_memory_embedding]
        sizes = map(tuple, self.model.backbone_feature_sizes)
        return [each.permute(1, 2, 0).unflatten(2, size) for each, size in zip(levels, sizes, strict=True)]


class Tracker:
    """Follow one object through a video, from the frame in which it has `mask`."""

    def __init__(self, segmenter: Segmenter, features: Any, mask: Rle) -> None:
        from transformers import Sam2VideoInferenceSession

        self.model, device = segmenter.model, segmenter.device
        self.session = Sam2VideoInferenceSession(
            inference_device=device, inference_state_device=device, dtype=torch.float32
        )
        self.time, self.unseen_for = 0, 0  # in frames
        pixels = rle.decode(mask).astype(np.float32)
        square = cv2.resize(pixels, (segmenter.size,) * 2, interpolation=cv2.INTER_AREA) >= 0.5
        self.session.add_mask_inputs(self.session.obj_id_to_idx(1), 0, torch.tensor(square)[None, None])
        self.session.obj_with_new_inputs.append(1)
        self.follow(features)

    def follow(self, features: Any) -> Logits:
        """Return the object's mask in the next frame."""
        session, time = self.session, self.time
        maps, positions = features.fpn_hidden_states, features.fpn_position_encoding
        session.cache.cache_vision_features(time, {"vision_feats": maps, "vision_pos_embeds": positions})
        # With its features cached, SAM needs none of the frame's pixels.
        logits = self.model(session, frame_idx=time, frame=torch.empty(0)).pred_masks[0, 0]
        # The session would keep every frame, though SAM looks back only so far.
        del session.processed_frames[time]
        forgotten = time - self.model.config.max_object_pointers_in_encoder
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(forgotten, None)
        self.time += 1
        self.unseen_for = 0 if (logits > 0).any() else self.unseen_for + 1
        return logits.float().cpu().numpy()


def _without_duplicates(objects: Sequence[Logits], claims: Sequence[float]) -> list[Logits]:
    """Empty each mask that repeats one with a higher claim, or an earlier one with the same claim.

    Otherwise the slivers between the two would be completed.
    """
    result, kept = list(objects), list[Mask]()
    for at in sorted(range(len(objects)), key=lambda at: -claims[at]):
        mask = objects[at] > 0
        if any((mask & other).sum() > SAME_IOU * (mask | other).sum() for other in kept):
            result[at] = np.full_like(objects[at], -1)
        else:
            kept.append(mask)
    return result


def separate(objects: Sequence[Logits], others: Sequence[Logits], height: int, width: int) -> list[Rle]:
    """Return masks of both at the picture's size. A shared pixel goes to an object, then to the smaller."""
    every = [*_without_duplicates(objects, [0] * len(objects)), *others]
    order = sorted(range(len(every)), key=lambda at: (at >= len(objects), (every[at] > 0).sum()))
    free, masks = np.ones((height, width), np.bool_), {}
    for at in order:
        stretched = cv2.resize(every[at], (width, height), interpolation=cv2.INTER_LINEAR)
        mask = _without_specks((stretched > 0) & free)
        free &= ~mask
        masks[at] = rle.encode(mask)
    return [masks[at] for at in range(len(every))]


def _without_specks(mask: Mask) -> Mask:
    """One stray speck would stretch the object's box and hull across the picture."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if (window := mask[y : y + height, x : x + width]).size:
        _, piece, facts, _ = cv2.connectedComponentsWithStats(window.astype(np.uint8))
        window &= (facts[:, cv2.CC_STAT_AREA] >= SPECK * window.sum())[piece]
    return mask
