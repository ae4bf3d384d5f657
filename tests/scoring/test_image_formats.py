import pytest
import scoring_files as make
from scoring_files import code, polygon, rectangle, uncompressed, write

from amodalbench.data.reading import join, read_dataset
from amodalbench.errors import BadInput
from amodalbench.scoring import evaluate

AMODAL, VISIBLE, HIDDEN = (2, 4, 12, 14), (2, 4, 8, 14), (8, 4, 12, 14)
IDS = {"id": 1, "image_id": 1, "category_id": 1}
BOX = [2, 4, 10, 10]


def read(tmp_path, annotations, **changes):
    return read_dataset(
        write(tmp_path / "any-name.json", make.truth() | {"annotations": annotations} | changes)
    )


@pytest.mark.parametrize(
    ("name", "fields", "stated"),
    [
        ("kins-2019", {"segmentation": [polygon(*AMODAL)], "inmodal_seg": code(*VISIBLE), "area": 120}, 0.5),
        ("kins-2020", {"a_segm": [polygon(*AMODAL)], "i_segm": [polygon(*VISIBLE)], "a_area": 100}, 0.6),
        (
            "coco-amodal",
            {"segmentation": code(*AMODAL), "visible_mask": code(*VISIBLE), "iscrowd": False}
            | {"occlude_rate": 0.25, "occl_depth": 1, "amodal_region": {"name": "tea", "order": 2}},
            0.75,
        ),
        (
            "coco-amodal",
            {"segmentation": polygon(*AMODAL), "visible_mask": uncompressed(rectangle(*VISIBLE))},
            None,
        ),
        ("coco", {"segmentation": code(*AMODAL), "invisible_mask": code(*HIDDEN)}, None),
        (
            # Its areas are those of boxes, and its visible box copies the amodal one.
            "aistron",
            {"amodal_segm": code(*AMODAL), "visible_segm": code(*VISIBLE), "segmentation": code(*AMODAL)}
            | {"amodal_bbox": BOX, "visible_bbox": BOX, "area": 400, "occluder_segm": []},
            None,
        ),
    ],
)
def test_each_dialect_gives_the_same_masks(tmp_path, name, fields, stated):
    dataset = read(tmp_path, [IDS | fields])
    (instance,) = dataset.instances
    assert (dataset.format, instance.amodal, instance.visible) == (name, code(*AMODAL), code(*VISIBLE))
    assert instance.stated_visible_fraction == stated


def test_cocoa_regions(tmp_path):
    regions = [
        {"segmentation": polygon(*HIDDEN), "name": "wall ", "isStuff": 1, "occlude_rate": 0, "order": 1},
        {"segmentation": polygon(*AMODAL), "visible_mask": code(*VISIBLE), "occlude_rate": 0.4, "order": 2},
    ]
    dataset = read(
        tmp_path, [{"id": 9, "image_id": 2, "size": 7, "regions": regions, "depth_constraint": ""}]
    )
    assert [each.visible for each in dataset.instances] == [code(*HIDDEN), code(*VISIBLE)]
    assert [dataset.address(each) for each in dataset.instances] == [
        {"image_id": 2, "region": n} for n in (1, 2)
    ]
    assert [each.depth_order for each in dataset.instances] == [1, 2]
    assert dataset.categories == {1: "object"}
    with pytest.raises(BadInput, match=r"record \[0\], region: image 2 has no region 0"):
        evaluate(dataset, write(tmp_path / "p.json", [{"image_id": 2, "region": 0, "segmentation": []}]))
    with pytest.raises(BadInput, match=r"annotations\[1\].*regions"):
        read(tmp_path, [{"image_id": 2, "regions": regions}] * 2)


def test_flat_cocoa_has_no_classes(tmp_path):
    shape = polygon(*AMODAL)
    dataset = read(
        tmp_path, [{"id": 1, "image_id": 1, "segmentation": shape, "visible_mask": shape}], categories=None
    )
    assert (dataset.categories, dataset.instances[0].visible) == ({1: "object"}, code(*AMODAL))


def test_a_visible_mask_that_is_left_out_is_never_guessed(tmp_path):
    extras = [{"visible_mask": []}, {"occlude_rate": 0}, {"iscrowd": 1}, {"occlude_rate": 0.4}, {}]
    dataset = read(
        tmp_path, [IDS | {"id": n, "segmentation": code(*AMODAL)} | e for n, e in enumerate(extras)]
    )
    assert [each.visible for each in dataset.instances] == [
        code(0, 0, 0, 0),
        *[code(*AMODAL)] * 2,
        None,
        None,
    ]


def test_aisformer_ignores_truth_that_is_more_than_wholly_visible(tmp_path):
    fields = {"segmentation": code(*AMODAL), "inmodal_seg": code(*AMODAL)}
    dataset = read(tmp_path, [IDS | fields | {"id": n, "image_id": n, "area": 101 - n} for n in (1, 2)])
    path = write(tmp_path / "p.json", [IDS | {"score": 1, "segmentation": code(*AMODAL)}])
    assert [evaluate(dataset, path, name).metrics["AR100"] for name in ("standard", "aisformer")] == [50, 100]


def test_joining_files_whose_ids_collide(tmp_path):
    (tmp_path / "more").mkdir()
    first, second = (read_dataset(write(tmp_path / name, make.truth())) for name in ("a.json", "more/b.json"))
    both = join([first, second], "both")
    assert [(frame.id, frame.path) for frame in both.frames] == list(
        enumerate(["1.png", "2.png", "more/1.png", "more/2.png"], 1)
    )
    assert [(each.id, each.frame) for each in both.instances] == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert (
        [each.id for each in second.instances]
        == [each.id for each in join([first], "one").instances]
        == [11, 12]
    )
    second.categories[4] = "van"
    with pytest.raises(BadInput, match=r"b\.json: categories, id 4"):
        join([first, second], "both")


@pytest.mark.parametrize(
    ("name", "format_", "objects", "crowds"),
    [
        ("cocoa/COCO_amodal_val2014.excerpt.json", "cocoa", 48, 0),
        ("cocoa-cls/COCO_amodal_val2014_with_classes.excerpt.json", "coco-amodal", 12, 0),
        ("coco128/instances_train2017.json", "coco", 939, 10),
    ],
)
def test_real_files(real, name, format_, objects, crowds):
    dataset = read_dataset(real / name)
    assert (dataset.format, len(dataset.instances)) == (format_, objects)
    assert sum(each.crowd for each in dataset.instances) == crowds
    assert all((each.visible is None) == (format_ == "coco") for each in dataset.instances)
