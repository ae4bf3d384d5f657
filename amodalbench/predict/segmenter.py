"""Get visible masks from SAM 2.1: at prompts, by a search, and by tracking."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from amodalbench.data.pixels import Rgb
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.nn import sam
from amodalbench.predict import proposals
from amodalbench.predict.proposals import Logits, Proposal

Rows = Sequence[Sequence[float]]

_POINTS_AT_ONCE = 4  # larger batches leave the processor's cache, and are slower for each point


class Segmenter:
    def __init__(self, device: torch.device, size: int = 512) -> None:
        self.size, self.device = size, device
        with torch.random.fork_rng([]):
            self.model = sam.build_sam(size, video=True)
        sam.load_released(self.model)
        self.model.to(self.device)

    def encode(self, rgb: Rgb) -> Any:
        """Return the picture's features, which all the other calls take."""
        pixels = sam.pixel_values(rgb, self.size).to(self.device)
        return self.model.get_image_features(pixels[None], return_dict=True)

    def prompted(self, features: Any, boxes: Rows, points: Rows, height: int, width: int) -> list[Logits]:
        """Return a mask for each box and then each point. Of two that find one object, one is empty."""
        scale = np.array([self.size / width, self.size / height])
        found, claims = [], []
        for box in boxes:
            corners = np.clip(np.reshape(box, (2, 2)) * scale, 0, self.size)
            found.append(self._decode(features, boxes=corners.reshape(1, 4))[0][0].logits)
            claims.append(proposals.box_fit(found[-1], corners / 4))
        for point in points:  # it may mean a part or the whole, so SAM offers three
            (offers,) = self._decode(features, points=np.array([point]) * scale)
            found.append(max(offers, key=lambda offer: offer.quality).logits)
            claims.append(0)
        # A chair's box and that of the person on it may both give the person, who goes to the closer box.
        return proposals.without_duplicates(found, claims)

    def search(self, features: Any, objects: list[Logits], budget: int) -> list[Logits]:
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
        pairs = zip(logits[0].float().cpu().numpy(), qualities[0].tolist(), strict=True)
        return [list(map(Proposal, masks, scores)) for masks, scores in pairs]


class Tracker:
    """Follows one object through a video, from the frame in which it has `mask`."""

    def __init__(self, segmenter: Segmenter, features: Any, mask: Rle) -> None:
        from transformers import Sam2VideoInferenceSession

        self.model, device = segmenter.model, segmenter.device
        self.session = Sam2VideoInferenceSession(
            inference_device=device, inference_state_device=device, dtype=torch.float32
        )
        self.time, self.unseen_for = 0, 0  # in frames
        square = cv2.resize(
            rle.decode(mask).astype(np.float32), (segmenter.size,) * 2, interpolation=cv2.INTER_AREA
        )
        self.session.add_mask_inputs(
            self.session.obj_id_to_idx(1), 0, torch.tensor(square >= 0.5)[None, None]
        )
        self.session.obj_with_new_inputs.append(1)
        self.follow(features)

    def follow(self, features: Any) -> Logits:
        """Return the object's mask in the next frame."""
        session, time = self.session, self.time
        encoded = {
            "vision_feats": features.fpn_hidden_states,
            "vision_pos_embeds": features.fpn_position_encoding,
        }
        session.cache.cache_vision_features(time, encoded)
        # With its features cached, SAM needs none of the frame's pixels.
        logits = self.model(session, frame_idx=time, frame=torch.empty(0)).pred_masks[0, 0]
        # The session would keep every frame, though SAM looks back only so far.
        del session.processed_frames[time]
        forgotten = time - self.model.config.max_object_pointers_in_encoder
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(forgotten, None)
        self.time += 1
        self.unseen_for = 0 if (logits > 0).any() else self.unseen_for + 1
        return logits.float().cpu().numpy()
