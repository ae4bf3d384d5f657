"""Every registered method passes every check, in both tasks."""

import pytest

from amodalbench.plugins.registry import method_names
from amodalbench.testing import CHECKS, TASKS, conform

QUICK = {(check, "completion") for check in ("declaration", "runs", "gradients", "hidden_truth")}
CASES = [
    pytest.param(check, task, marks=[] if (check, task) in QUICK else [pytest.mark.slow])
    for task in TASKS
    for check in CHECKS
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("conformance")


@pytest.mark.parametrize(("check", "task"), CASES)
@pytest.mark.parametrize("name", method_names())
def test_conformance(name, check, task, folder):
    conform(name, check, task, folder)
