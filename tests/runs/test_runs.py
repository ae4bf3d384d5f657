import json
import shutil
from importlib.metadata import EntryPoint, EntryPoints

import planning
import pytest

from amodalbench import catalog, scenes
from amodalbench.plugins import registry
from amodalbench.runs import training
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store

SMOKE = ("--tier", "smoke")


def plan(method="eoras", test="orbit-simple", **fields):
    return planning.plan(method, test, **fields)


def weights_key(*args, **fields):
    return plan(*args, **fields).trainings[-1].key


def test_the_train_key_follows_what_shapes_the_weights_and_nothing_else():
    base = weights_key()
    assert weights_key(overrides={"model.visible_weight": 1}) == base  # the default, spelled out
    assert weights_key(overrides={"post": "true-visible"}) == base
    assert weights_key(test="street", train="orbit-simple") == base
    changed = [{"seed": 1}, {"overrides": {"model.slots": 5}}, {"overrides": {"train.lr": "1e-5"}}]
    assert len({base, weights_key(test="street"), *(weights_key(**fields) for fields in changed)}) == 5


def test_later_keys_chain_on_earlier_ones():
    base, united, other_rule = plan(), plan(overrides={"post": "true-visible"}), plan(protocol="eoras")
    assert united.prediction.key != base.prediction.key == other_rule.prediction.key
    assert len({base.key, united.key, other_rule.key, plan(seed=1).key}) == 4
    assert plan("vm", seed=1).key == plan("vm").key


def test_a_moved_dataset_keeps_its_keys(tmp_path):
    annotations = scenes.generate("tabletop", "smoke", "test")
    copies = [shutil.copytree(annotations.parent, tmp_path / name) / annotations.name for name in "ab"]
    assert plan("convex", str(copies[0])).key == plan("convex", str(copies[1])).key


def test_completion_methods_share_one_modal_detector():
    modal = weights_key("mask-rcnn", overrides={"detector.labels": "visible"})
    assert [step.key for step in plan("convex", task="detection").trainings] == [modal]
    assert [step.key for step in plan("eoras", task="detection").trainings] == [modal, weights_key()]


def test_a_second_run_trains_nothing_even_without_the_weights(cli, work, monkeypatch):
    status, first, _ = cli("run", "eoras", "orbit-simple", *SMOKE, "--json")
    assert status == 0
    shutil.rmtree(work / "training")
    monkeypatch.setattr(training, "fit", None)
    assert cli("run", "eoras", "orbit-simple", *SMOKE, "--json")[:2] == (0, first)
    assert {"protocol", "counts", "metrics"} <= set(json.loads(first))


def test_run_agrees_with_evaluate_and_with_its_own_weights(cli, work):
    ran = json.loads(cli("run", "eoras", "orbit-simple", *SMOKE, "--json")[1])["metrics"]
    scored = cli("evaluate", "orbit-simple", plan().prediction.path, *SMOKE, "--json")[1]
    # The weights carry their own settings, whatever the tier.
    truth = scenes.generate("orbit-simple", "smoke", "test")
    rescored = cli("run", "eoras", truth, "--weights", plan().trainings[0].path, "--json")[1]
    assert ran == json.loads(scored)["metrics"] == json.loads(rescored)["metrics"]
    assert sorted(record.status for record in Store(shipped=False).of_method("eoras")) == [
        "rescored",
        "retrained",
    ]


def test_post_processing_is_a_union_and_declares_its_input(cli, work, monkeypatch):
    def run(*words):
        return json.loads(cli("run", *words, "orbit-simple", *SMOKE, "--json")[1])["metrics"]

    def all_but_the_visible(self, track):
        return [
            hull & ~visible for hull, visible in zip(complete(self, track), track.visible_mask, strict=True)
        ]

    convex = registry.get_method("convex")
    whole, complete = run("convex"), convex.complete
    monkeypatch.setattr(convex, "complete", all_but_the_visible)
    assert run("convex", "--fresh")["mIoU_full"] < whole["mIoU_full"]
    assert run("convex", "--set", "post=true-visible") == whole
    assert "visible_mask" not in plan().prediction.inputs()
    assert plan(overrides={"post": "true-visible"}).prediction.inputs()["visible_mask"] == "true"


def test_a_users_detections_can_be_completed(cli, tmp_path):
    truth = catalog.load(catalog.Source("tabletop", tier="smoke"))
    found = [
        {
            "image_id": truth.frames[each.frame].id,
            "category_id": each.category_id,
            "score": 1,
            "segmentation": each.visible,
        }
        for each in truth.instances
    ]
    (tmp_path / "found.json").write_text(json.dumps(found))
    status, out, _ = cli(
        "run", "convex", "tabletop", *SMOKE, "--detections", tmp_path / "found.json", "--json"
    )
    metrics = json.loads(out)["metrics"]
    assert (status, metrics["AP_visible"]) == (0, pytest.approx(100))
    assert 30 < metrics["AP"] < 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing", "orbit-simple"], "unknown method 'nothing'"),
        (["vm", "nowhere"], "nowhere is not a file"),
        (["eoras", "orbit-simple", "--set", "model.slot=3"], "no option model.slot"),
        (["eoras", "orbit-simple", "--set", "model.slots=many"], "model.slots='many'"),
        (["eoras", "orbit-simple", "--set", "train.step=3"], "`step`"),
        (["eoras", "orbit-simple", "--set", "train.steps=0"], "train.steps"),
        (["eoras", "orbit-simple", "--protocol", "aisformer"], "does not score completion"),
        (["vm", "orbit-simple", "--set", "post=predicted-visible"], "predicts none"),
        (["eoras", "orbit-simple", "--weights", "absent.pth"], "absent.pth"),
    ],
)
def test_bad_requests_get_a_message(cli, words, message):
    status, out, err = cli("run", *words, *SMOKE)
    assert (status, out) == (2, "")
    assert message in err


def test_a_lone_file_is_never_trained_on_silently(cli):
    status, _, err = cli("run", "eoras", scenes.generate("tabletop", "smoke", "test"), *SMOKE)
    assert status == 2
    assert "--train" in err


def test_a_nan_loss_writes_no_record(cli, work):
    status, _, err = cli("run", "eoras", "orbit-simple", *SMOKE, "--set", "train.lr=1e30")
    assert status == 1
    assert "the loss is" in err
    assert not list(work.glob("records/*"))


def test_a_broken_plugin_is_named_and_stops_nothing_else(cli, monkeypatch, tmp_path):
    (tmp_path / "faulty_plugin.py").write_text("raise RuntimeError('no licence server')")
    monkeypatch.syspath_prepend(tmp_path)
    points = EntryPoints(
        [
            *registry.entry_points(group=registry.GROUP),
            EntryPoint("faulty", "faulty_plugin:X", registry.GROUP),
        ]
    )
    monkeypatch.setattr(registry, "entry_points", points.select)
    status, out, err = cli("list")
    assert status == 0
    assert all(word in out for word in ("BROKEN", "eoras", "orbit-simple", "aisformer-3", "standard"))
    assert "'faulty'" in err
    assert "no licence server" in err
    assert cli("run", "vm", "orbit-simple", *SMOKE)[0] == 0


def test_pretrained_weights_are_known_by_content_even_where_the_file_is_absent(tmp_path):
    for name, content in (("a", b"one"), ("b", b"one"), ("c", b"two")):
        (tmp_path / name).write_bytes(content)
    a, b, c = (plan(overrides={"backbone.pretrained": str(tmp_path / name)}) for name in "abc")
    assert a.key == b.key != c.key
    (tmp_path / "a").unlink()
    assert make_plan(a.request, a.fingerprints).key == a.key


def test_a_training_file_keeps_its_own_images_and_else_shares_the_test_sets(tmp_path):
    train, test = (scenes.generate("tabletop", "smoke", split) for split in ("train", "test"))
    alone = plan(test=str(test), train=str(train))
    named = plan(test=str(test), images=str(test.parent), train=str(train))
    assert named.trainings[0].key == alone.trainings[0].key
    bare = shutil.copy(train, tmp_path)
    assert (
        plan(test=str(test), images=str(train.parent), train=bare).trainings[0].key == alone.trainings[0].key
    )


def test_weights_that_were_moved_find_their_cached_result(cli, work, tmp_path):
    words = ("run", "bilstm", "orbit-simple", "--tier", "smoke", "--json")
    cli(*words)
    (trained,) = work.glob("training/*/weights.safetensors")
    first = cli(*words, "--weights", trained)[1]
    status, out, err = cli(*words, "--weights", trained.rename(tmp_path / "moved.safetensors"))
    assert (status, out) == (0, first) and "cached" in err and "deleted" not in err
