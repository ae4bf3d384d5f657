"""Plugins that think in frames or in scenes, for tests."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from amodalbench.plugins import CompletionNetwork, MethodInfo, Patch, Pretrained, Rule


def frame_level_methods(folder: Path):
    """Three methods around one pretrained encoder, and the list of the pictures that they encode."""
    weights, encoded = folder / "encoder.safetensors", []
    torch.manual_seed(0)
    save_file(nn.Conv2d(3, 4, 3, padding=1).state_dict(), weights)

    def info(name, inputs):
        pretrained = Pretrained(source=weights, trained_on="nothing")
        return MethodInfo(
            name=name, title=name, version=1, citation="-", inputs=inputs, pretrained=pretrained
        )

    class Encoding(nn.Module):
        frozen = ("encoder",)

        def __init__(self):
            super().__init__()
            self.encoder = nn.Conv2d(3, 4, 3, padding=1)

        def load_pretrained(self):
            self.encoder.load_state_dict(load_file(weights))

        def encode_frame(self, rgb):
            encoded.append(rgb.tobytes())
            picture = torch.from_numpy(rgb).permute(2, 0, 1)[None].to(self.encoder.weight) / 255
            return {"map": self.encoder(F.interpolate(picture, (16, 16), mode="area"))[0].half()}

    def bright(features, visible):
        warm = (features["map"][0].float() > features["map"][0].float().mean()).float().cpu().numpy()
        return visible | Patch.pasted(warm, visible.box, visible.height, visible.width)

    class ByTrack(Encoding, Rule):
        def complete(self, track):
            return map(bright, track.features, track.visible_patch)

    class ByScene(Encoding, Rule):
        def complete_scene(self, scene):
            for time in range(len(scene)):
                for track in scene.at(time):
                    yield track.number, time, bright(scene.features[time], track.visible_patch[0])

    class Tuned(Encoding, CompletionNetwork):
        def __init__(self):
            super().__init__()
            self.decoder, self.prompt = nn.Conv2d(4, 1, 3, padding=1), nn.Linear(4, 4)

        def windows(self, track):
            return [(0, 0, track.width, track.height)] * len(track)

        def forward(self, clip):
            maps = clip["map"].float() + self.prompt(clip["visible_box"] / 32)[..., None, None]
            return {"amodal": self.decoder(maps.flatten(0, 1))[:, 0].unflatten(0, maps.shape[:2])}

    ByTrack.info = info("by-track", {"rgb", "visible_mask"})
    ByScene.info = info("by-scene", {"rgb", "visible_mask"})
    Tuned.info = info("tuned", {"rgb", "visible_box"})
    return [ByTrack, ByScene, Tuned], encoded
