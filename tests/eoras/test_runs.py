"""EoRaS and BiLSTM under the harness, with their shipped configs."""

import pytest
from eoras_builders import eoras

from amodalbench.engine.schedule import learning_rate, total_steps
from amodalbench.errors import BadInput
from amodalbench.runs.resolve import resolve
from amodalbench_methods.bilstm import BiLSTM
from amodalbench_methods.eoras import EoRaS, load_released
from amodalbench_methods.eoras.geometry import MOVI_D_TILT


@pytest.mark.parametrize("method", [EoRaS, BiLSTM])
@pytest.mark.parametrize(
    ("dataset", "passes", "first", "last"),
    [("movi-b", 50, 1e-5, 1e-5), ("movi-d", 50, 1e-5, 1e-5), ("kitti", 100, 1e-4, 1e-4 * 0.95**49)],
)
def test_paper_configs_have_the_schedule_of_the_authors_code(method, dataset, passes, first, last):
    settings = resolve(method, "completion", "paper", dataset, {}).settings
    train, crop = settings.train, settings.crop
    assert (train.optimizer, train.batch_size, train.weight_decay) == ("adamw", 4, 5e-4)
    assert total_steps(train, samples=4) == passes
    assert [learning_rate(train, step, 4) for step in (0, passes - 1)] == pytest.approx([first, last])
    assert crop.antialias and settings.model["released_targets"]
    assert (crop.size, crop.mask_size, crop.frames, crop.augment) == (128, 121, 12, False)
    assert settings.model["norm_per_step"] and settings.model["released_paste"] and not train.mixed_precision


@pytest.mark.parametrize(
    ("official", "generated", "camera", "tilt"),
    [
        ("movi-b", "orbit-simple", "kubric", 0),
        ("movi-d", "orbit-complex", "kubric", MOVI_D_TILT),
        ("kitti", "street", "kitti", 0),
    ],
)
def test_the_released_geometry_is_the_default_only_on_the_papers_sets(official, generated, camera, tilt):
    runs = [("paper", official, "released"), ("mini", official, "crop"), ("paper", generated, "crop")]
    for tier, dataset, geometry in runs:
        options = resolve(EoRaS, "completion", tier, dataset, {}).settings.model
        assert (options["geometry"], options["released_camera"]) == (geometry, camera)
        assert options["released_tilt"] == pytest.approx(tilt)


def test_our_own_weights_need_no_conversion():
    network = eoras()
    assert network.convert_checkpoint(network.state_dict()).keys() == network.state_dict().keys()


def test_the_authors_weights_are_refused_under_another_geometry():
    with pytest.raises(BadInput, match="geometry=released"):
        eoras().convert_checkpoint({"module.bev_generator.conv.layers.0.layer.0.bias": None})


def test_an_unknown_release_is_refused():
    with pytest.raises(BadInput, match="movi-b, movi-d, kitti"):
        load_released({}, "kins")
