"""Tiny EoRaS and BiLSTM networks, and tracks to run them on."""

import numpy as np
import torch

from amodalbench.plugins import Backbone, Crop, Track
from amodalbench_methods.bilstm import BiLSTM
from amodalbench_methods.eoras import EoRaS

BACKBONE = Backbone(blocks=(1, 1), width=4, channels=8, groups=2)
CROP = Crop(size=32, mask_size=25)
SIZES = {"dim": 8, "heads": 2, "layers": 1, "hidden": 16, "dropout": 0.0, "bev_cells": 16, "bev_width": 12}
CAMERA = np.array([[70, 0, 32], [0, 70, 32], [0, 0, 1]], np.float32)  # Kubric's, for a frame of 64 pixels
KITTI_CAMERA = np.array([[721.5377, 0, 609.5593], [0, 721.5377, 172.854], [0, 0, 1]], np.float32)


def eoras(**options):
    torch.manual_seed(0)
    return EoRaS(BACKBONE, **SIZES | options).eval()


def bilstm(**options):
    torch.manual_seed(0)
    return BiLSTM(BACKBONE, dim=8, **options).eval()


def make_track(length=4, seed=0, box=(20, 18, 40, 44), camera=CAMERA):
    rng = np.random.default_rng(seed)
    return Track(
        length,
        64,
        64,
        rgb=rng.integers(0, 256, (length, 64, 64, 3), np.uint8),
        visible_box=[box] * length,
        visible_mask=rng.random((length, 64, 64)) < 0.5,
        intrinsics=np.stack([camera] * length),
    )


def make_clip(network, *tracks):
    clips = [network.prepare(track, network.windows(track), CROP) for track in tracks or [make_track()]]
    return {name: torch.from_numpy(np.stack([clip[name] for clip in clips])) for name in clips[0]}


def make_targets(clip):
    size = clip["rgb"].shape[:2]
    amodal, visible = torch.rand(2, *size, 25, 25).round()
    return {"amodal": amodal, "visible": visible, "labelled": torch.ones(size, dtype=torch.bool)}
