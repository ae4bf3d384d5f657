"""What converters, exporters and merges do to truth and predictions."""

import pytest
import scoring_files as make
from scoring_files import BOXES, code, rectangle, write

import amodalbench
from amodalbench.data.reading import read_dataset
from amodalbench.data.schema import Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks.rle import to_rle
from amodalbench.scoring import evaluate

BOTH = pytest.mark.parametrize("records", [make.detections, make.completions])


@pytest.fixture
def score(tmp_path):
    def run(predictions, truth=None):
        dataset = read_dataset(write(tmp_path / "truth.json", truth or make.truth()))
        return evaluate(dataset, write(tmp_path / "found.json", predictions), intervals=True)

    return run


def changed(change, section="annotations"):
    truth = make.truth()
    return truth | {section: [change(each) for each in truth[section]]}


def renamed(record, old, new):
    return {new if key == old else key: value for key, value in record.items()}


@BOTH
@pytest.mark.parametrize(
    "truth",
    [
        changed(lambda each: each | {"iscrowd": 0.0}),
        changed(lambda each: each | dict.fromkeys(["a_segm", "amodal_segm", "inmodal_seg", "regions"])),
        changed(lambda each: each | {"file_name": each["id"]}, "images"),
        changed(lambda each: renamed(each, "visible_mask", "visible_segmentation")),
        changed(lambda each: renamed(each, "visible_mask", "inmodal_seg" if each["id"] == 11 else "i_segm")),
        changed(
            lambda each: (
                renamed(each, "segmentation", "amodal_segmentation") | {"segmentation": each["visible_mask"]}
            )
        ),
    ],
)
def test_a_converted_truth_scores_as_the_clean_one(score, records, truth):
    assert score(records(), truth) == score(records())


@BOTH
def test_a_truth_that_was_merged_with_itself_scores_as_the_clean_one_and_says_so(score, records):
    doubled = score(records(), {section: items * 2 for section, items in make.truth().items()})
    clean = score(records())
    assert (doubled.metrics, doubled.counts) == (clean.metrics, clean.counts)
    assert len(doubled.notes) == len(clean.notes) + 1


@pytest.mark.parametrize("crowd", [1, 1.0, True, "1"])
def test_every_spelling_of_a_crowd(score, crowd):
    assert score([], changed(lambda each: each | {"iscrowd": crowd})).counts["objects"] == 0


def test_an_empty_visible_mask_is_a_placeholder_only_if_nothing_is_hidden(score):
    truth = changed(lambda each: each | {"visible_mask": [], "occlude_rate": each["id"] - 11})
    counts = score(make.completions(), truth).counts
    assert (counts["objects"], counts["occluded"]) == (1, 0)


def test_ids_as_text_break_ties_as_numbers_do(score):
    def scores(spell):
        ids, truth, found = [spell(9), spell(10)], make.truth(), make.detections()
        for id_, image, annotation, record in zip(
            ids, truth["images"], truth["annotations"], found, strict=True
        ):
            image["id"] = id_
            for each in (annotation, record):
                each.update(image_id=id_, category_id=1)
        found[1]["segmentation"] = code(0, 0, 1, 1)
        return score(found, truth)

    assert scores(str) == scores(int)


def test_where_some_ids_repeat_every_object_has_a_place(score):
    truth = make.truth()
    truth["annotations"].append(truth["annotations"][1] | {"category_id": 1})
    rest = [{"image_id": 2, "region": n, "segmentation": code(*BOXES[1][0])} for n in (1, 2)]
    for address in ({"annotation_id": 11}, {"image_id": 1, "region": 1}):
        found = [address | {"segmentation": code(*BOXES[0][0])}, *rest]
        assert score(found, truth).metrics["mIoU_full"] == 100
    with pytest.raises(BadInput, match="image_id and region"):
        score(make.completions(), truth)


@BOTH
@pytest.mark.parametrize("key", ["annotations", "results", "predictions"])
def test_wrapped_predictions(score, records, key):
    lists = {section: make.truth()[section] for section in ("images", "categories")}
    assert score({key: records()}) == score(lists | {key: records()}) == score(records())


@pytest.mark.parametrize(("section", "field"), [("images", "image_id"), ("categories", "category_id")])
def test_a_wrapper_that_numbers_things_afresh_is_matched_by_name(score, section, field):
    first, second = make.truth()[section]
    swap = {first["id"]: second["id"], second["id"]: first["id"]}
    listed = [each | {"id": swap[each["id"]]} for each in (first, second)]
    scores = score(
        {section: listed, "annotations": [it | {field: swap[it[field]]} for it in make.detections()]}
    )
    assert scores.metrics["AP"] == pytest.approx(100) and "matched by name" in scores.notes[0]


def test_names_match_whatever_their_folder_suffix_and_case(score):
    images = [{"id": 0, "file_name": "C:\\photos\\1.JPG"}, {"id": 1, "file_name": "./val/2.png"}]
    classes = [{"id": 0, "name": "Cyclist"}, {"id": 1, "name": "car"}, {"id": 4, "name": "tram"}]
    found = [each | {"image_id": n, "category_id": n} for n, each in enumerate(make.detections())]
    content = {
        "images": images,
        "categories": classes,
        "annotations": [*found, found[1] | {"category_id": 4}],
    }
    scores = score(content)
    assert scores.metrics["AP"] == pytest.approx(100) and scores.counts["detections"] == 2
    assert any("1 detection(s) of 'tram'" in note for note in scores.notes)
    images[1]["file_name"] = "3.png"  # its id is one of the truth's, but for another image
    with pytest.raises(BadInput, match=r"record \[1\], image_id: '3.png' is not one image"):
        score(content)


def test_images_with_one_stem_are_told_apart_by_their_folders(tmp_path):
    truth, images = (
        make.truth(),
        [{"id": 2, "file_name": "data/a/0.png"}, {"id": 1, "file_name": "data/b/0.png"}],
    )
    truth["images"][0]["file_name"], truth["images"][1]["file_name"] = "a/0.png", "b/0.png"
    found = [each | {"image_id": 3 - each["image_id"]} for each in make.detections()]
    files = (
        write(tmp_path / "t.json", truth),
        write(tmp_path / "p.json", {"images": images, "results": found}),
    )
    assert amodalbench.evaluate(*files).metrics["AP"] == pytest.approx(100)


@BOTH
@pytest.mark.parametrize("name", ["amodal_segmentation", "amodal_segm", "a_segm"])
def test_other_names_for_the_amodal_prediction(score, records, name):
    assert score([renamed(each, "segmentation", name) for each in records()]) == score(records())
    assert score([each | {name: each["segmentation"]} for each in records()]) == score(records())
    both = score([each | {name: code(0, 0, 1, 1)} for each in records()])
    assert both.metrics == score(records()).metrics
    assert f"2 record(s) have another mask in `{name}`" in both.notes[0]


def test_results_with_only_boxes(score):
    with pytest.raises(BadInput, match=r"record \[0\], segmentation: missing.*boxes"):
        score([{"image_id": 1, "category_id": 1, "score": 1, "bbox": [0, 0, 10, 10]}])


@pytest.mark.parametrize("mask", [[0, 0, 10, 10], [[0, 0, 0.25, 0, 0.25, 0.3]]])
def test_completions_that_enclose_nothing_are_noted(score, mask):
    first, second = make.completions()
    scores = score([first | {"segmentation": mask}, second | {"segmentation": []}])
    assert scores.notes[0].startswith("1 completion(s) are polygons that enclose no pixel")


def test_a_trackers_detections_of_stills(score):
    tracked = [each | {"video_id": 1, "track_id": 5, "frame": 0} for each in make.detections()]
    assert score(tracked) == score(make.detections())


def test_the_text_of_bytes_doubles_backslashes():
    assert "\\" in (mask := code(0, 0, 1, 44, height=50))["counts"]
    assert to_rle(mask | {"counts": str(mask["counts"].encode())}, 50, 40) == mask


def test_stills_and_videos_in_one_truth(tmp_path):
    mask = rectangle(0, 0, 9, 9)
    truth = make.video_set([("a", 3, 0, mask, mask)])
    truth.frames.append(Frame(2, "", *mask.shape))
    truth.instances.append(Instance(1, 1, code(0, 0, 5, 5), code(0, 0, 5, 5), id=8))
    found = [make.video_completion("a", 3, 0, mask), {"annotation_id": 8, "segmentation": code(0, 0, 5, 5)}]
    assert evaluate(truth, write(tmp_path / "found.json", found)).metrics["mIoU_full"] == 100
