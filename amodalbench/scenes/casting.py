"""Cast rays to find the surface that each pixel sees, and so the masks, the depth order and the flow.

N is a scene's number of objects. One ray passes through each pixel's centre.
"""

from dataclasses import dataclass

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.typing import NDArray

from amodalbench.scenes.meshes import Floats
from amodalbench.scenes.world import Body, Camera, World

Window = tuple[slice, slice]


def ray_target(triangles: Floats) -> EmbreeScene:
    # Without `robust`, a ray can slip between two triangles and leave a hole in a mask.
    target = EmbreeScene(robust=True)
    TriangleMesh(target, np.ascontiguousarray(triangles, np.float32))
    return target


@dataclass
class View:
    """What one frame sees."""

    time: int
    camera: Camera
    rays: Floats  # (H, W, 3), as Camera.rays
    depth: Floats  # (H, W), along the camera's axis
    body: NDArray[np.intp]  # (H, W), a position in World.bodies
    face: NDArray[np.int32]  # (H, W), counted through all bodies' triangles
    corner_weights: Floats  # (2, H, W), of the face's second and third corners
    amodal: NDArray[np.bool_]  # (N, H, W)
    visible: NDArray[np.bool_]  # (N, H, W)
    order: list[int]  # the objects in view; none hides any part of one before it

    def points(self) -> Floats:
        """Return each pixel's surface point in the world, (H * W, 3)."""
        return (self.rays * self.depth[..., None]).reshape(-1, 3) + self.camera.position

    def flow(self, scene: World) -> Floats:
        """Return how far in x and y each pixel's surface point moves by the next frame, (H, W, 2)."""
        velocities = np.stack([body.velocity for body in scene.bodies])
        later, _ = scene.cameras[self.time + 1].project(self.points() + velocities.take(self.body.ravel(), 0))
        height, width = self.depth.shape
        flow = later.reshape(height, width, 2)
        flow[..., 0] -= np.arange(width, dtype=np.float32) + 0.5
        flow[..., 1] -= np.arange(height, dtype=np.float32)[:, None] + 0.5
        # A point that passes behind the camera has no image; this keeps it far outside and within float16.
        return flow.clip(-30_000, 30_000)


class Caster:
    def __init__(self, scene: World) -> None:
        self.scene = scene
        self.targets = [ray_target(body.triangles) for body in scene.bodies]
        self.first_faces = np.cumsum([0, *(len(body.triangles) for body in scene.objects)])

    def view(self, time: int) -> View | None:
        """Cast one frame. Return None if objects hide each other in a cycle, which has no depth order."""
        camera, bodies = self.scene.cameras[time], self.scene.bodies
        rays = camera.rays()
        size = rays.shape[:2]
        depths = np.full((len(bodies), *size), np.inf, np.float32)
        nearest = np.full(size, np.inf, np.float32)
        owner = np.full(size, len(bodies) - 1)
        face = np.zeros(size, np.int32)
        weights = np.zeros((2, *size), np.float32)
        for number, body in enumerate(bodies):
            window = _window(body, camera, time)
            shape = nearest[window].shape
            if 0 in shape:
                continue
            directions = np.ascontiguousarray(rays[window]).reshape(-1, 3)
            # Moving the camera back spares rebuilding a moving body's search tree.
            origins = np.tile(camera.position - time * body.velocity, (len(directions), 1))
            hits = self.targets[number].run(origins, directions, output=1)
            depth = np.where(hits["primID"] >= 0, hits["tfar"], np.inf).reshape(shape)
            depths[number][window] = depth
            # Where a base touches the ground, rounding must not let the ground win.
            nearer = np.isinf(nearest) if body is self.scene.scenery else depth < nearest[window]
            np.copyto(nearest[window], depth, where=nearer)
            np.copyto(owner[window], number, where=nearer)
            np.copyto(face[window], hits["primID"].reshape(shape) + self.first_faces[number], where=nearer)
            np.copyto(weights[0][window], hits["u"].reshape(shape), where=nearer)
            np.copyto(weights[1][window], hits["v"].reshape(shape), where=nearer)
        amodal = np.isfinite(depths[:-1])
        order = depth_order(depths[:-1])
        if order is None:
            return None
        visible = owner == np.arange(len(amodal))[:, None, None]
        return View(time, camera, rays, nearest, owner, face, weights, amodal, visible, order)


def _window(body: Body, camera: Camera, time: int) -> Window:
    """Return the rows and columns that hold all of the body's image."""
    pixels, depth = camera.project(body.triangles.reshape(-1, 3) + time * body.velocity)
    if depth.max() <= 0:
        return slice(0), slice(0)
    if depth.min() < 0.01:
        return slice(None), slice(None)
    x, y = pixels.T
    return slice(max(int(y.min()), 0), max(int(y.max()) + 1, 0)), slice(
        max(int(x.min()), 0), max(int(x.max()) + 1, 0)
    )


def depth_order(depths: Floats) -> list[int] | None:
    """Sort the objects in view front to back. Their depth maps, (N, H, W), are infinite off the object.

    Distance only decides between objects that the overlaps leave free. None if the overlaps form a cycle.
    """
    flat = depths.reshape(len(depths), -1)
    covered = np.isfinite(flat)
    shared = flat[:, covered.sum(0) > 1]
    hides = np.asarray(((shared[:, None] < shared[None]) & np.isfinite(shared)[None]).any(2))
    waiting = sorted(np.flatnonzero(covered.any(1)).tolist(), key=flat.min(1).__getitem__)
    order = []
    while waiting:
        front = next((number for number in waiting if not hides[waiting, number].any()), None)
        if front is None:
            return None
        waiting.remove(front)
        order.append(front)
    return order
