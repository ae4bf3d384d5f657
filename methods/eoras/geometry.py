"""Locate each cell of the bird's-eye volume in a crop. The camera's x is right, y down and z forward."""

import math
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Camera = Literal["kubric", "kitti"]

WIDTH, HEIGHT, DEPTH = (-10.0, 10.0), (-3.5, 1.5), (0.0, 20.0)
# The elevation, in degrees, of the camera position that the authors hard-code for MOVi-D.
MOVI_D_TILT = math.degrees(math.atan(1.5 / math.hypot(8.48113, 7.50764)))


def cell_centres(cells: int, heights: int, tilt: float = 0.0) -> Tensor:
    """Return points (heights, depth cells, width cells, 3), turned `tilt` degrees right-handedly about x."""

    def centres(span: tuple[float, float], count: int) -> Tensor:
        return span[0] + (torch.arange(count) + 0.5) * (span[1] - span[0]) / count

    axes = centres(HEIGHT, heights), centres(DEPTH, cells), centres(WIDTH, cells)
    y, z, x = torch.meshgrid(*axes, indexing="ij")
    cos, sin = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    return torch.stack([x, cos * y - sin * z, sin * y + cos * z], -1)


def project(points: Tensor, intrinsics: Tensor) -> Tensor:
    """Project points (..., 3) to `grid_sample`'s (N, ..., 2), by cameras (N, 3, 3) that map to 0..1."""
    with torch.autocast(intrinsics.device.type, enabled=False):
        projected = torch.einsum("nij,...j->n...i", intrinsics.float(), points)
    return 2 * (projected[..., :2] / projected[..., 2:] - 0.5)


def released_intrinsics(
    intrinsics: NDArray[np.float32], camera: Camera, height: int, width: int
) -> NDArray[np.float32]:
    """Convert matrices (T, 3, 3) in pixels of the whole frame to those that the authors' loaders give.

    Neither knows of the crop. Kubric's is in fractions of the frame, and its signs mirror x. KITTI's stays in
    pixels, so that the unit square, which the authors take for the crop, is the frame's first pixel.
    """
    if camera == "kitti":
        return intrinsics.copy()
    signed = intrinsics * np.array([[1, 1, -1], [1, -1, -1], [1, 1, -1]])
    return (signed / np.array([[width], [height], [1]])).astype(np.float32)
