"""Colour each pixel: patterned surfaces under one sun, with cast shadows and highlights."""

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.scenes.casting import View, ray_target
from amodalbench.scenes.materials import PATTERNS, TILE, pattern_tiles
from amodalbench.scenes.meshes import Floats
from amodalbench.scenes.world import World

AMBIENT, SKYLIGHT, SUNLIGHT = 0.5, 0.08, 0.48
SHININESS = 24
# For a face that looks along x, y or z: the two axes in which its pattern is laid out.
PATTERN_AXES = np.array([(1, 2), (0, 2), (0, 1)])


class Shader:
    """Per-pixel arrays are channel first, (C, H * W), which NumPy handles several times faster."""

    def __init__(self, scene: World) -> None:
        self.scene = scene
        meshes, materials = zip(*(part for body in scene.bodies for part in body.parts), strict=True)
        self.material_of_face = np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes])
        rows = [
            (*each.colour, *each.accent, PATTERNS.index(each.pattern), each.period, each.gloss, each.glows)
            for each in materials
        ]
        self.materials = np.array(rows, np.float32).T.copy()

        triangles = np.concatenate([mesh.triangles for mesh in meshes])
        normals = np.concatenate([mesh.normals for mesh in meshes])
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        axes = PATTERN_AXES[np.abs(normals.sum(1)).argmax(1)]
        layout = np.array([(each.period, each.shift) for each in materials], np.float32)[
            self.material_of_face
        ]
        in_tiles = np.take_along_axis(triangles, axes[:, None], 2) / layout[:, :1, None] + layout[:, 1:, None]
        corners = np.concatenate([normals, in_tiles], 2)
        corners[:, 1:] -= corners[:, :1]
        # (3, 5, F): normal and pattern position at the first corner, then their change towards the others.
        self.corners = np.ascontiguousarray(corners.transpose(1, 2, 0))

        self.moves = any(body.velocity.any() for body in scene.objects)
        self.shadow_casters = ray_target(self._objects_at(0))

    def rgb(self, view: View) -> NDArray[np.uint8]:
        """Return the view's image, (H, W, 3)."""
        face = view.face.ravel()
        first, to_second, to_third = self.corners.take(face, 2)
        second, third = view.corner_weights.reshape(2, -1)
        surface = first + second * to_second + third * to_third
        normal = _unit(surface[:3])
        to_eye = -_unit(np.ascontiguousarray(view.rays.reshape(-1, 3).T))
        facing = (normal * to_eye).sum(0)
        material = self.materials.take(self.material_of_face.take(face), 1)
        colour, accent, (pattern, period, gloss, glows) = material[:3], material[3:6], material[6:]

        # A pattern finer than the pixels would flicker from frame to frame, so it fades to its mean.
        tiles_per_pixel = view.depth.ravel() / (view.camera.focal * period * np.sqrt(np.abs(facing) + 1e-3))
        sharpness = np.clip(1.4 - 14 * tiles_per_pixel, 0, 1)
        mix = _pattern(pattern, surface[3:], sharpness, view.depth.shape)

        sun = self.scene.sun
        sunlit = np.maximum(sun @ normal, 0) * (1 - glows)
        sunlit *= ~self._in_shadow(view, normal, sunlit > 0)
        light = np.maximum(AMBIENT + SKYLIGHT * normal[2] + SUNLIGHT * sunlit, glows)
        mirrored = np.clip((normal * _unit(to_eye + sun[:, None])).sum(0), 0.5, 1)
        highlight = gloss * (sunlit > 0) * mirrored**SHININESS
        rgb = (colour + mix * (accent - colour)) * light + highlight
        return (rgb.clip(0, 1) * 255 + 0.5).astype(np.uint8).T.reshape(*view.depth.shape, 3)

    def _objects_at(self, time: int) -> Floats:
        return np.concatenate([body.triangles + time * body.velocity for body in self.scene.objects])

    def _in_shadow(self, view: View, normal: Floats, asked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        casters = ray_target(self._objects_at(view.time)) if self.moves and view.time else self.shadow_casters
        # Starting a little off the surface keeps a facet from shading its neighbour.
        origins = (view.points() + 0.03 * normal.T).compress(asked, 0)
        shadow = np.zeros_like(asked)
        shadow[asked] = casters.run(origins, np.tile(self.scene.sun, (len(origins), 1))) >= 0
        return shadow


def _unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt((vectors * vectors).sum(0))


def _pattern(pattern: Floats, position: Floats, sharpness: Floats, size: tuple[int, ...]) -> Floats:
    """Return the accent colour's share at each pixel. `position` (2, H * W) is in tiles."""
    tiles = pattern_tiles()
    x, y = (position - np.floor(position)) * (TILE - 1)
    rows = y + pattern * TILE
    sharp = cv2.remap(tiles.reshape(-1, TILE), x.reshape(size), rows.reshape(size), cv2.INTER_LINEAR).ravel()
    mean = tiles.mean((1, 2)).take(pattern.astype(np.intp))
    return mean + sharpness * (sharp - mean)
