"""`--fresh`: a run is made whole in a folder of its own, and only then replaces the earlier one."""

import shutil
from contextlib import suppress
from pathlib import Path

from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.runs.origin import read_origin
from amodalbench.runs.plan import Plan
from amodalbench.runs.prediction import read_facts
from amodalbench.runs.steps import Training
from amodalbench.store.record import read_record


def folder(plan: Plan) -> Path:
    """An interrupted run resumes there."""
    return work_dir() / "fresh" / plan.prediction.key


def replace(staged: Plan, plan: Plan) -> None:
    """New files get the old keys, so whatever the old ones made has to go, or it would pass for current."""
    pairs = [
        (new, old) for new, old in zip(staged.steps(), plan.steps(), strict=True) if new.path != old.path
    ]
    keys = {old.key for _, old in pairs}
    for path in work_dir().glob("records/[!.]*.json"):
        with suppress(BadInput):  # a damaged record is never used
            if keys.intersection(step.key for step in read_record(path).steps):
                path.unlink()
    for path in work_dir().glob("predictions/[!.]*.json"):
        if keys.intersection(read_facts(path).needs):
            path.unlink()
    for training in work_dir().glob("training/*/"):
        if keys.intersection(read_origin(training).needs):
            shutil.rmtree(training)
    for new, old in {new.key: (new, old) for new, old in pairs}.values():
        if isinstance(new, Training) and isinstance(old, Training):
            _move(new.prior_path.parent, old.prior_path.parent)
            _move(new.path.parent, old.path.parent)
        else:
            _move(new.path.with_suffix(".facts"), old.path.with_suffix(".facts"))
            _move(new.path, old.path)
    shutil.rmtree(folder(plan), ignore_errors=True)


def _move(new: Path, old: Path) -> None:
    if new.exists():
        old.parent.mkdir(parents=True, exist_ok=True)
        if old.is_dir():
            shutil.rmtree(old)
        new.replace(old)
