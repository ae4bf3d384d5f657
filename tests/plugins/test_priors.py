"""Planning builds no head, and must still know whether a head reads the `prior` settings."""

import pytest

from amodalbench.plugins import MaskHead, MethodInfo, ShapePrior
from amodalbench.plugins.registry import all_methods
from amodalbench.runs.resolve import resolve

HEADS = {name: each for name, each in all_methods()[0].items() if issubclass(each, MaskHead)}


@pytest.mark.parametrize("name", HEADS)
def test_a_built_in_head_reads_the_prior_settings_if_it_has_a_prior(name):
    adapter = resolve(HEADS[name], "detection", "smoke", "", {})
    assert ("prior" in adapter.unused_settings()) == (adapter.build_method(1).prior is None)


def test_an_outside_head_need_not_declare_its_prior():
    class Outside(MaskHead):
        info = MethodInfo(name="outside", title="-", version=1, citation="-", inputs={"rgb"})

        def __init__(self):
            super().__init__()
            self.prior = ShapePrior()

    assert not {"prior", "prior.steps"} & resolve(Outside, "detection", "smoke", "", {}).unused_settings()
