"""The renderer against geometry worked out by other means."""

from functools import cache

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial import ConvexHull
from scipy.stats import chi2_contingency

from amodalbench.scenes import NAMES
from amodalbench.scenes.config import read_recipe
from amodalbench.scenes.export import LAYOUTS, draw_scene, scene_rng
from amodalbench.scenes.meshes import box, sphere
from amodalbench.scenes.rendering import Caster, Shader, depth_order, ray_target
from amodalbench.scenes.world import Body, Camera, Material, World, direction, hsv

GREY = Material(hsv(0, 0, 0.8), hsv(0, 0, 0.8))


@cache
def drawn(name):
    recipe = read_recipe(name, "mini", "val")
    return draw_scene(recipe, scene_rng(recipe, 0))


def facing_a_wall(*objects, slide=0.0):
    """A 40x60 camera at the origin with a focal length of 50, looking along x at a wall 20 away."""
    cameras = [Camera.looking((0, -slide * t, 0), (1, -slide * t, 0), 50, 40, 60) for t in range(3)]
    wall = Body("scenery", [(box((2, 99, 99), (21, 0, 0)), GREY)])
    return World(list(objects), wall, cameras, direction(180, 45))


def plate(distance, right=0.0, velocity=(0, 0, 0)):
    """A square of side 2 that faces the camera."""
    mesh = box((1e-3, 2, 2), (distance + 5e-4, -right, 0))
    return Body("plate", [(mesh, GREY)], np.array(velocity, np.float32))


def test_two_plates_have_the_masks_depths_and_order_of_a_pinhole():
    view = Caster(facing_a_wall(plate(10, right=2), plate(5))).view(0)
    far, near = np.zeros((2, 40, 60), bool)
    far[15:25, 35:45] = near[10:30, 20:40] = True
    np.testing.assert_array_equal(view.amodal, [far, near])
    np.testing.assert_array_equal(view.visible, [far & ~near, near])
    np.testing.assert_allclose(view.depth, np.select([near, far], [5, 10], 20), rtol=1e-5)
    assert view.order == [1, 0]


def test_flow_adds_an_objects_motion_to_the_cameras():
    scene = facing_a_wall(plate(5, velocity=(0, 0, 0.3)), slide=0.4)
    view = Caster(scene).view(1)
    assert view.visible[0, 7:27, 16:36].all()
    expected = np.where(view.visible[0, ..., None], (-4, -3), (-1, 0))
    np.testing.assert_allclose(view.flow(scene), expected, atol=1e-3)


def test_objects_behind_beside_and_around_the_camera_plane():
    rail = Body("rail", [(box((20, 0.1, 1), (0, -1, 0)), GREY)])
    view = Caster(facing_a_wall(plate(-5), plate(5, right=30), rail)).view(0)
    assert view.order == [2]
    assert view.amodal[2, 20, 35:].all()
    assert not view.amodal[2, :, :35].any()


def test_a_shadow_falls_away_from_the_sun():
    ball = Body("ball", [(sphere().scaled(3).moved((16, 0, 2)), GREY)])
    scene = facing_a_wall(ball)
    rgb = Shader(scene).rgb(Caster(scene).view(0))
    assert rgb[25, 30, 0] < 0.7 * rgb[25, 5, 0]
    assert rgb[5, 30, 0] == rgb[25, 5, 0]


def test_depth_order_follows_overlaps_before_distance_and_refuses_a_cycle():
    assert depth_order(np.array([[[1, 9]], [[np.inf, 5]]], np.float32)) == [1, 0]
    cycle = [[[1, np.inf, 2]], [[2, 1, np.inf]], [[np.inf, 2, 1]]]
    assert depth_order(np.array(cycle, np.float32)) is None


def test_the_intrinsics_reproject_convex_objects_onto_their_amodal_masks():
    scene, views = drawn("orbit-simple")
    convex = [(number, body) for number, body in enumerate(scene.objects) if body.category != "torus"]
    assert convex
    for view in views[::3]:
        fx, fy, cx, cy = view.camera.intrinsics
        centres = np.dstack(np.meshgrid(np.arange(128), np.arange(128))) + 0.5
        for number, body in convex:
            x, y, z = view.camera.axes @ (body.triangles.reshape(-1, 3) - view.camera.position).T
            sides = ConvexHull(np.column_stack([fx * x / z + cx, fy * y / z + cy])).equations
            outside_by = (centres @ sides[:, :2].T + sides[:, 2]).max(2)
            decided = np.abs(outside_by) > 0.01
            np.testing.assert_array_equal(view.amodal[number][decided], outside_by[decided] < 0)


@pytest.mark.parametrize("name", NAMES)
def test_one_cast_of_the_whole_scene_sees_the_same(name):
    """This also shows that scenery hides no object, which the renderer assumes."""
    scene, views = drawn(name)
    view = views[-1]
    triangles = np.concatenate([body.triangles + view.time * body.velocity for body in scene.bodies])
    owners = np.repeat(np.arange(len(scene.bodies)), [len(body.triangles) for body in scene.bodies])
    rays = view.rays.reshape(-1, 3)
    faces = ray_target(triangles).run(np.tile(view.camera.position, (len(rays), 1)), rays)
    assert faces.min() >= 0
    assert (owners[faces] != view.body.ravel()).sum() <= 2  # rays that graze an edge or the ground


@pytest.mark.parametrize("name", ["orbit-simple", "orbit-complex", "street"])
def test_flow_lands_on_the_same_surface_point_in_the_next_frame(name):
    scene, views = drawn(name)
    now, later = views[2:4]
    height, width = now.depth.shape
    landing = now.flow(scene) + np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    found = cv2.remap(later.points().reshape(height, width, 3), landing, None, cv2.INTER_LINEAR)
    velocities = np.stack([body.velocity for body in scene.bodies])
    expected = now.points().reshape(height, width, 3) + velocities[now.body]
    error_in_pixels = np.linalg.norm(found - expected, axis=2) * now.camera.focal / now.depth
    # Medians, since some points are hidden or out of view in the next frame.
    assert np.median(error_in_pixels[now.visible.any(0)]) < 0.1
    assert np.median(error_in_pixels[~now.visible.any(0)]) < 0.25


@pytest.mark.parametrize("name", NAMES)
def test_colour_says_nothing_about_class(name):
    recipe = read_recipe(name, "mini", "train")
    classes, layout = LAYOUTS[name]
    counts = np.zeros((len(classes), 6))
    alike = 0
    for index in range(60):
        objects = layout(replace(recipe, frames=1), scene_rng(recipe, index)).objects
        colours = np.array([[body.parts[0][1].colour for body in objects]])
        hues = cv2.cvtColor(colours, cv2.COLOR_RGB2HSV)[0, :, 0]
        alike += len(set(hues.round(2))) < len(hues)
        for body, hue in zip(objects, hues, strict=True):
            counts[classes.index(body.category), int(hue / 60) % 6] += 1
    assert chi2_contingency(counts).pvalue > 0.001
    assert alike > 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("orbit-simple", 55, 65), ("orbit-complex", 55, 65), ("street", 70, 80), ("tabletop", 75, 85)],
)
def test_occlusion_is_near_that_of_the_real_sets(name, low, high):
    recipe = read_recipe(name, "mini", "test")
    shares = []
    for index in range(60):
        for view in draw_scene(recipe, scene_rng(recipe, index))[1]:
            visible, amodal = view.visible.sum((1, 2)), view.amodal.sum((1, 2))
            shares += list(visible[visible > 0] / amodal[visible > 0])
    assert low < 100 * np.mean(shares) < high


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_paper_tier_renders(name):
    recipe = read_recipe(name, "paper", "val")
    scene, views = draw_scene(recipe, scene_rng(recipe, 0))
    assert len(views) == (1 if name == "tabletop" else 24)
    assert all(view.visible.any() and np.isfinite(view.depth).all() for view in views)
    assert Shader(scene).rgb(views[-1]).shape == (256, recipe.width, 3)
