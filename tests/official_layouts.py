"""Tiny sets in each official dataset's layout, quirks included. The pictures are moving ellipses."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco

from amodalbench.masks import rle

NAMES = ("kins", "kins-2020", "d2sa", "cocoa", "cocoa-cls", "movi-b", "movi-d", "movid-a", "kitti")
NAMES += ("lm-o", "ycb-v", "osd-amodal")
IMAGES = 4  # in each annotation file
FRAMES = 4  # in each video
STEP = (3, 1)  # how far the front object moves between frames, in x and y
KINS_CLASSES = {1: "cyclist", 2: "pedestrian", 4: "car", 5: "tram", 6: "truck", 7: "van", 8: "misc"}
KITTI_VIDEOS = {
    "train": ("2011_09_26_drive_0001_sync", "2011_10_03_drive_0027_sync"),
    "val": ("2011_09_28_drive_0002_sync",),
    "test": ("2011_09_26_drive_0005_sync", "2011_10_03_drive_0034_sync"),
}
KITTI_FOCAL_LENGTHS = {3: 718.856, 26: 721.5377, 28: 707.0493, 29: 718.3351, 30: 707.0912}
KITTI_LABELLED = (1, 3)  # the frames that have amodal labels


@dataclass
class Picture:
    """Three objects, nearest first: the first covers part of the second, and the third stands alone."""

    rgb: np.ndarray
    polygons: list  # flat coordinate lists
    amodal: list
    visible: list
    flow: np.ndarray  # x, y


def picture(seed, time=0, height=64, width=64):
    rng = np.random.default_rng(seed)
    centres = np.array([(0.2, 0.3), (0.42, 0.42), (0.78, 0.8)]) * (width, height) + rng.uniform(-1, 1, (3, 2))
    centres[0] += np.multiply(STEP, time)
    radii = np.array([(0.14, 0.14), (0.22, 0.24), (0.13, 0.12)]) * (width, height)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    rgb = rng.integers(90, 110, (height, width, 3), dtype=np.uint8)
    made = Picture(rgb, [], [], [], np.zeros((height, width, 2), np.float32))
    covered = np.zeros((height, width), bool)
    for centre, radius in zip(centres, radii, strict=True):
        made.polygons.append((centre + circle * radius).round(2).ravel().tolist())
        made.amodal.append(coco.decode(coco.frPyObjects(made.polygons[-1:], height, width))[..., 0] > 0)
        made.visible.append(made.amodal[-1] & ~covered)
        covered |= made.amodal[-1]
        rgb[made.visible[-1]] = rng.integers(0, 256, 3)
    made.flow[made.visible[0]] = STEP
    return made


def write_official(name, data_dir):
    """Write every split of the dataset `name` under `data_dir`, where its card expects it."""
    root = Path(data_dir)
    if name in ("kins", "kins-2020"):
        _write_kins(root / "KINS", name == "kins-2020")
    elif name == "d2sa":
        _write_d2sa(root / "D2SA")
    elif name in ("cocoa", "cocoa-cls"):
        _write_cocoa(root / "COCOA", name == "cocoa-cls")
    elif name == "kitti":
        _write_kitti(root / "KINS_Video_Car")
    elif name == "lm-o":
        write_bop_scene(root / "lmo/test/000002", {number: picture(number) for number in (3, 17, 36)})
    elif name == "ycb-v":
        for scene in ("train_real/000000", "test/000048", "test/000049"):
            write_bop_scene(
                root / "ycbv" / scene, {t + 1: picture(int(scene[-2:]), t) for t in range(FRAMES)}
            )
    elif name == "osd-amodal":
        names = ("learn2", "learn10", "test0")
        write_osd(root / "OSD-0.2-depth", {name: picture(seed) for seed, name in enumerate(names)})
    elif name == "movid-a":
        _write_movid_a(root / "MOViD_A")
    else:
        _write_movi(root / {"movi-b": "movib_bev", "movi-d": "movid_bev"}[name])


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _box(mask):
    x0, y0, x1, y1 = rle.box(rle.encode(mask))
    return [x0, y0, x1 - x0, y1 - y0]


def _stills(folder, pattern, first, width=80):
    """Each image's record and picture. As in KINS, ids don't match file numbers."""
    for number in range(first, first + IMAGES):
        made = picture(number, width=width + number % 2)
        Image.fromarray(made.rgb).save(_made(folder / pattern.format(number)))
        height, width_, _ = made.rgb.shape
        yield (
            {"id": number % 100 + 1, "file_name": pattern.format(number), "height": height, "width": width_},
            made,
        )


def _write_coco(path, stills, classes, fields):
    images, annotations = [], []
    for image, made in stills:
        images.append(image)
        for k in range(3):
            id_ = len(annotations) + 1
            category = list(classes)[id_ % len(classes)]
            annotations.append(
                {"id": id_, "image_id": image["id"], "category_id": category, **fields(made, k)}
            )
    categories = [{"id": id_, "name": name} for id_, name in classes.items()]
    _made(path).write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


def _kins_2019(made, k):
    return {
        "segmentation": [made.polygons[k]],
        "inmodal_seg": rle.encode(made.visible[k]),
        "bbox": _box(made.amodal[k]),
        "inmodal_bbox": _box(made.visible[k]),
        "area": int(made.amodal[k].sum()),
        "iscrowd": 0,
    }


def _kins_2020(made, k):
    contours, _ = cv2.findContours(
        made.visible[k].astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    outline = [(contour + 0.5).ravel().tolist() for contour in contours]
    return {
        "a_segm": [made.polygons[k]],
        "i_segm": outline if k == 1 else [made.polygons[k]],
        "a_bbox": _box(made.amodal[k]),
        "i_bbox": _box(made.visible[k]),
        "a_area": int(made.amodal[k].sum()),
        "i_area": int(made.visible[k].sum()),
        "oco_id": (1, 1, 2)[k],
        "ico_id": (1, 2, 0)[k],
    }


def _write_kins(root, newer):
    names = ("update_train_2020", "update_test_2020") if newer else ("instances_train", "instances_val")
    for name, folder, first in zip(names, ("training", "testing"), (0, 100), strict=True):
        stills = _stills(root / folder / "image_2", "{:06d}.png", first, width=128)
        path = _write_coco(root / f"{name}.json", stills, KINS_CLASSES, _kins_2020 if newer else _kins_2019)
        if newer:  # these files list a class that has no instances
            content = json.loads(path.read_text())
            content["categories"].insert(2, {"id": 3, "name": "rider"})
            path.write_text(json.dumps(content))


def _occlusion(made, k):
    hidden = made.amodal[k] & ~made.visible[k]
    fields = {"area": int(made.amodal[k].sum()), "occlude_rate": hidden.sum() / made.amodal[k].sum()}
    if hidden.any():
        fields |= {"visible_mask": rle.encode(made.visible[k]), "invisible_mask": rle.encode(hidden)}
    return fields


def _cocoa_cls(made, k):
    masks = {"segmentation": rle.encode(made.amodal[k]), "visible_mask": rle.encode(made.visible[k])}
    return {**masks, "bbox": _box(made.amodal[k]), "iscrowd": False, **_occlusion(made, k)}


def _d2sa(made, k):
    return {**_cocoa_cls(made, k), "occl_depth": (0, 1, 0)[k]}


def _write_d2sa(root):
    classes = {id_: f"product_{id_}" for id_ in range(1, 61)}
    # The two training files are joined although their image and annotation ids collide.
    for name, first in (("training_rot0", 0), ("augmented", 100), ("validation", 200)):
        stills = _stills(root / "d2s_amodal_images_v1/images", "D2S_{:06d}.jpg", first)
        _write_coco(root / f"d2s_amodal_annotations_v1/D2S_amodal_{name}.json", stills, classes, _d2sa)


def _write_cocoa(root, with_classes):
    for split, first in (("train2014", 0), ("val2014", 100)):
        stills = list(_stills(root / split, f"COCO_{split}_{{:012d}}.jpg", first))
        if with_classes:
            path = root / f"COCOA_annotations_detectron/COCO_amodal_{split}_with_classes.json"
            _write_coco(path, stills, {1: "person", 13: "stop sign", 90: "toothbrush"}, _cocoa_cls)
            continue
        annotations = []
        for image, made in stills:
            regions = [
                {"segmentation": made.polygons[k], "name": name, "isStuff": k // 2, "order": k + 1}
                | _occlusion(made, k)
                for k, name in enumerate(("ball", "balloon", "gras"))
            ]
            extras = {"author": "test", "url": "", "size": 3, "depth_constraint": "1-2"}
            annotations.append({"id": image["id"], "image_id": image["id"], "regions": regions, **extras})
        content = {"images": [image for image, _ in stills], "annotations": annotations}
        _made(root / f"annotations/COCO_amodal_{split}.json").write_text(json.dumps(content))


def save_palette(ids, path):
    """As Kubric writes masks: the ids are the indices, and the colours mean nothing."""
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(0, 256, 255 * 3).tolist()])
    image.save(path)


def write_movi_video(folder, pictures, values=(1, 2, 3), flow=False):
    folder.mkdir(parents=True, exist_ok=True)
    for t, made in enumerate(pictures):
        Image.fromarray(made.rgb).convert("RGBA").save(folder / f"rgba_full_{t:05d}.png")
        ids = sum(mask * value for mask, value in zip(made.visible, values, strict=True))
        save_palette(ids, folder / f"segmentation_full_{t:05d}.png")
        for k, value in enumerate(values):
            save_palette(made.amodal[k] * value, folder / f"segmentation_{k}_{t:05d}.png")
        if flow:  # red is rows, green is columns; OpenCV writes blue first
            scaled = np.round((made.flow + 5) / 10 * 65535).astype(np.uint16)
            bgr = np.dstack([np.zeros_like(scaled[..., 0]), scaled])
            (folder / f"forward_flow_full_{t:05d}.png").write_bytes(cv2.imencode(".png", bgr)[1].tobytes())
    height, width, _ = pictures[0].rgb.shape
    seen = [[t for t, made in enumerate(pictures) if made.visible[k].any()] for k in range(len(values))]
    metadata = {
        "metadata": {"num_frames": len(pictures), "height": height, "width": width},
        "camera": {"K": [[1.09375, 0, -0.5], [0, -1.09375, -0.5], [0, 0, -1]], "focal_length": 35.0},
        "instances": [{"bbox_frames": frames} for frames in seen],
    }
    (folder / "metadata.json").write_text(json.dumps(metadata))
    ranges = {"forward_flow": {"min": -5.0, "max": 5.0}} if flow else {}
    (folder / "data_ranges.json").write_text(json.dumps(ranges))


def _write_movi(root):
    """Nobody has confirmed that the release has flow, so our MOVi-B has it and our MOVi-D doesn't."""
    for split, videos in (("train", (0, 1)), ("test", (2, 10))):
        for video in videos:
            pictures = [picture(video, t) for t in range(FRAMES)]
            write_movi_video(root / split / str(video), pictures, flow=root.name == "movib_bev")
        np.save(root / split / "instance_list.npy", [f"{video}-{k}" for video in videos for k in range(3)])


def _write_movid_a(root):
    values = (2, 5, 3)  # the list gives each object's mask value, which need not be its number plus one
    for split, videos in (("train", (0, 1)), ("test", (2, 10))):
        for video in videos:
            write_movi_video(root / split / str(video), [picture(video, t) for t in range(FRAMES)], values)
        objects = [(video, k) for video in videos for k in range(3)]
        (root / f"{split}_instance.txt").write_text("".join(f"{v}_{k}_{values[k]}\n" for v, k in objects))
        lines = (f"{v}_{k}_{t}\n" for v, k in objects for t in range(FRAMES))
        (root / f"{split}_frame_list.txt").write_text("".join(lines))


def save_binary(mask, path):
    Image.fromarray(mask.astype(np.uint8) * 255).save(_made(path))


def write_bop_scene(folder, pictures, classes=(1, 5, 6)):
    for number, made in pictures.items():
        Image.fromarray(made.rgb).save(_made(folder / f"rgb/{number:06d}.png"))
        for k in range(3):
            save_binary(made.amodal[k], folder / f"mask/{number:06d}_{k:06d}.png")
            save_binary(made.visible[k], folder / f"mask_visib/{number:06d}_{k:06d}.png")
    poses = [{"cam_t_m2c": [0, 0, 900], "obj_id": id_} for id_ in classes]
    camera = {"cam_K": [70.0, 0, 31.5, 0, 71.0, 32.5, 0, 0, 1], "depth_scale": 1.0}
    (folder / "scene_gt.json").write_text(json.dumps(dict.fromkeys(pictures, poses)))
    (folder / "scene_camera.json").write_text(json.dumps(dict.fromkeys(pictures, camera)))


def write_osd(folder, pictures):
    for name, made in pictures.items():
        Image.fromarray(made.rgb).save(_made(folder / f"image_color/{name}.png"))
        ids = sum(mask * id_ for id_, mask in enumerate(made.visible, 1)).astype(np.uint8)
        Image.fromarray(ids).save(_made(folder / f"annotation/{name}.png"))
        for id_, (amodal, visible) in enumerate(zip(made.amodal, made.visible, strict=True), 1):
            save_binary(amodal, folder / f"amodal_annotation/{name}_{id_}.png")
            if (amodal & ~visible).any():
                save_binary(amodal & ~visible, folder / f"occlusion_annotation/{name}_{id_}.png")


def write_davis(folder, videos):
    for name, pictures in videos.items():
        for t, made in enumerate(pictures):
            Image.fromarray(made.rgb).save(_made(folder / f"JPEGImages/480p/{name}/{t:05d}.jpg"))
            ids = sum(mask * id_ for id_, mask in enumerate(made.visible, 1))
            save_palette(ids, _made(folder / f"Annotations/480p/{name}/{t:05d}.png"))


def _coded(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))  # counts are bytes


def _write_kitti(root):
    for day, focal in KITTI_FOCAL_LENGTHS.items():
        lines = [
            f"P{n}: {focal + n - 2:e} 0 6.0e+01 44.8 0 {focal + n - 2:e} 3.0e+01 0.2 0 0 1 0  "
            for n in range(4)
        ]
        _made(root / f"Kitti/calib/{day}.txt").write_text("\n".join(lines))
    for split, videos in KITTI_VIDEOS.items():
        tracks, labels = {}, {}
        for video in videos:
            pictures = [picture(int(video.split("_")[4]), t, width=128) for t in range(FRAMES)]
            for t, made in enumerate(pictures):
                name = f"{video[:10]}/{video}/{t + 8}"  # 8, 9, 10, 11: sorted as text, they come out wrong
                Image.fromarray(made.rgb).save(_made(root / f"Kitti/raw_video/{name}.png"))
                if t < FRAMES - 1:
                    header = np.float32(202021.25).tobytes() + np.int32([128, 64]).tobytes()
                    _made(root / f"Kitti/Kitti_flow/{name}.flo").write_bytes(header + made.flow.tobytes())
                for k in range(3 if t else 2):  # the third track starts late
                    rows, columns = made.visible[k].nonzero()
                    tracks.setdefault(video, {}).setdefault(np.int64(k + 7), {})[t] = {
                        "VM": _coded(made.visible[k]),
                        "VM_bbox": np.array([rows.min(), rows.max(), columns.min(), columns.max()]),
                        "loss_mask": _coded(np.any(made.visible, 0) & ~made.visible[k]),
                    }
                    amodal = made.amodal[k] & (t in KITTI_LABELLED)
                    labels.setdefault(video, {}).setdefault(k + 7, {})[t] = {"FM": _coded(amodal)}
        _made(root / f"car_data/{split}_data.pkl").write_bytes(pickle.dumps(tracks))
        (root / f"car_data/{split}_data_full_mask.pkl").write_bytes(pickle.dumps(labels))
