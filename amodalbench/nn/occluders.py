"""Find what may hide an object in a photo, by prompting SAM 2.1 at points around its visible mask.

S is the side of SAM's square input. Its masks are logits (M, M), with M = S / 4, stretched over the picture.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.masks.rle import Mask

Logits = NDArray[np.float32]

POINTS = 24  # around each object
MOST_PIECES, LEAST_PIECE = 4, 0.02  # of an object; a smaller share of it may be noise
DETOUR = 1.2  # a gap holds the paths between two pieces that are at most this much longer than the shortest
EXPLAINED = 1 / 3  # of a gap; if the segments that were found cover less, its occluder was missed
DISTANCE = 1 / 12  # of the points from the outline, over the square root of the object's area
# Both are far below SAM's own 0.88 and 0.95, since a missed occluder costs more than a false one.
MIN_QUALITY = 0.1
MIN_STABILITY = 0.6  # the IoU of the masks that the thresholds 1 and -1 give
MORE_AT_BORDER, MORE_IF_ABOVE = 3, 0.2  # stability that `may_hide` asks of what looks like scenery
UNSURE = 1  # added to logits, since SAM's masks stop short of each other and leave a seam between them
MAX_SHARED = 0.25  # of the smaller of two segments; beyond it, one is a part of the other
BACKDROP_BORDER = 0.2  # a segment that holds this share of the picture's border is sky, wall or ground
BACKDROP_SPAN = 0.9  # and so is one that spans this much of both its sides
_POINTS_AT_ONCE = 4  # Larger batches leave the processor's cache, and are slower for each point.


class Proposal(NamedTuple):
    logits: Logits
    quality: float  # the IoU that SAM expects of it

    @property
    def stability(self) -> float:
        return int((self.logits > 1).sum()) / max(int((self.logits > -1).sum()), 1)


class Gap(NamedTuple):
    middle: tuple[int, int]  # x and y in cells
    cells: Mask


def propose(
    model: Any, maps: Sequence[Tensor], prompts: NDArray[Any], guess: Logits | None = None
) -> list[list[Proposal]]:
    """Return three proposals for each point (N, 2), or one for each box (N, 4), given in pixels of S.

    `maps` are the picture's three feature maps (1, C, h, w), finest first, as SAM's decoder takes them.
    `guess` is an earlier mask for the box, which SAM refines.
    """
    masks = None if guess is None else torch.tensor(guess, device=maps[0].device)[None, None]
    proposals: list[list[Proposal]] = []
    for some in torch.tensor(prompts, dtype=torch.float32, device=maps[0].device).split(_POINTS_AT_ONCE):
        if are_points := some.shape[1] == 2:
            inside = torch.ones_like(some[None, :, :1], dtype=torch.int)
            sparse, dense = model.prompt_encoder(some[None, :, None], inside, None, None)
        else:
            sparse, dense = model.prompt_encoder(None, None, some[None], masks)
        logits, qualities, *_ = model.mask_decoder(
            image_embeddings=maps[-1],
            image_positional_embeddings=model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=are_points,
            high_resolution_features=list(maps[:-1]),
        )
        pairs = zip(logits[0].float().cpu().numpy(), qualities[0].tolist(), strict=True)
        proposals += [list(map(Proposal, masks, scores)) for masks, scores in pairs]
    return proposals


def on_grid(mask: Mask, side: int) -> Mask:
    """Shrink a full-frame mask to (M, M), keeping every cell that it mostly covers, and never none."""
    # OpenCV skips pixels if it shrinks one axis while it stretches the other, so each has its own call.
    narrowed = cv2.resize(mask.astype(np.float32), (side, len(mask)), interpolation=cv2.INTER_AREA)
    shares = cv2.resize(narrowed, (side, side), interpolation=cv2.INTER_AREA)
    return shares > shares.max() / 2


def points_around(mask: Mask, count: int) -> NDArray[np.int32]:
    """Space points (N, 2), as x and y in cells, along the outline of the slightly grown mask (M, M)."""
    distance = _distance_to(mask)
    reach = max(1.5, DISTANCE * np.count_nonzero(mask) ** 0.5)
    outlines = cv2.findContours((distance <= reach).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    points = np.concatenate([np.zeros((0, 1, 2), np.int32), *outlines])[:, 0]
    points = points[distance[points[:, 1], points[:, 0]] > reach / 2]  # The rest follow the picture's edge.
    return points[np.unique(np.arange(count) * len(points) // count)] if len(points) else points


def gaps_in(mask: Mask) -> list[Gap]:
    """Return the gap between each piece of the mask (M, M) and the larger pieces."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas, gaps = stats[1:, cv2.CC_STAT_AREA], []
    largest = [1 + at for at in np.argsort(-areas)[:MOST_PIECES] if areas[at] > LEAST_PIECE * areas.sum()]
    for rank, piece in enumerate(largest[1:], 1):
        own, other = _distance_to(pieces == piece), _distance_to(np.isin(pieces, largest[:rank]))
        y, x = divmod(int(np.maximum(own, other).argmin()), len(mask))
        # Two cells more give the narrowest gap some breadth.
        gaps.append(Gap((x, y), (own + other <= DETOUR * (own + other).min() + 2) & ~mask))
    return gaps


def find_occluders(
    model: Any, maps: Sequence[Tensor], objects: Sequence[Mask], points: int = POINTS
) -> list[Logits]:
    """Return the other things around one or more `objects`, which are masks (M, M).

    `maps` are as for `propose`, and `points` are tried around each object.
    """
    taken, found, gaps = np.any(objects, axis=0), [], list(map(gaps_in, objects))
    for mask, own_gaps in zip(objects, gaps, strict=True):
        # A gap may be too narrow for the points around the object, so it gets one of its own.
        around = np.vstack([points_around(mask, points), *(gap.middle for gap in own_gaps)])
        around = around[~taken[around[:, 1], around[:, 0]]]
        for offers in propose(model, maps, 4 * around + 1.5) if len(around) else []:
            found += [offer.logits for offer in offers if may_hide(offer, mask)]
    found = [logits + UNSURE for logits in separate_things(found, objects)]
    taken = np.any([taken, *(each > 0 for each in found)], axis=0)
    # Something cuts an object that is in pieces. Where SAM has missed it, the gap stands in for it.
    missed = [gap.cells for each in gaps for gap in each if taken[gap.cells].mean() < EXPLAINED]
    return found + [np.where(cells & ~taken, np.float32(1), np.float32(-1)) for cells in missed]


def may_hide(segment: Proposal, mask: Mask) -> bool:
    """Say whether a segment beside the object's `mask` (M, M) is crisp enough to count as an occluder.

    The more it looks like scenery, the crisper it must be. Walls and floors run along the picture's border.
    What ends above the object's middle usually stands farther away, as a bush does behind a dog's back.
    """
    lowest = np.nonzero(segment.logits > 1)[0].max(initial=0)
    least = MIN_STABILITY + MORE_AT_BORDER * _share_of_border(segment.logits > 0)
    if lowest < np.median(np.nonzero(mask)[0]):
        least += MORE_IF_ABOVE
    return segment.quality > MIN_QUALITY and segment.stability > least


def separate_things(proposals: Sequence[Logits], objects: Sequence[Mask]) -> list[Logits]:
    """Keep those that are neither an object nor a backdrop, largest first. Wholes win over their parts.

    A backdrop hides nothing, and as a neighbour it would invite every object to grow into it.
    """
    taken, chosen = list(objects), []
    for logits in sorted(proposals, key=lambda each: -np.count_nonzero(each > 0)):
        mask = logits > 0
        if not _is_backdrop(mask) and not any(_coincide(mask, other) for other in taken):
            taken.append(mask)
            chosen.append(logits)
    return chosen


def _distance_to(mask: Mask) -> NDArray[Any]:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)


def _is_backdrop(mask: Mask) -> bool:
    span = min(cv2.boundingRect(mask.view(np.uint8))[2:]) / len(mask)
    return _share_of_border(mask) >= BACKDROP_BORDER or span >= BACKDROP_SPAN


def _share_of_border(mask: Mask) -> float:
    # The border is taken one cell in, since masks fray at the very edge.
    return float(np.mean([mask[1], mask[-2], mask[:, 1], mask[:, -2]]))


def _coincide(first: Mask, second: Mask) -> bool:
    smaller = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(np.count_nonzero(first & second) > MAX_SHARED * smaller)
