"""What a record says of the plan that it was measured for."""

from typing import Any

import msgspec

from amodalbench import catalog
from amodalbench.runs.plan import Plan
from amodalbench.runs.steps import Prediction
from amodalbench.store.record import FORMAT_VERSION, Keys, StepRecord


def steps_of(plan: Plan) -> list[StepRecord]:
    steps = {
        step.key: StepRecord(str(step), step.key, step.values, msgspec.to_builtins(step.adapter.settings))
        for step in plan.steps()
    }
    return [*steps.values(), StepRecord(f"score on {plan.truth.name}", plan.key, plan.values)]


def described(plan: Plan) -> dict[str, Any]:
    """The fields of a record that follow from its plan."""
    about, prediction = plan.about, plan.prediction
    sources = [each.source for each in (plan.truth, plan.train) if each and catalog.available(each.source)]
    return {
        "format_version": FORMAT_VERSION,
        "request": plan.applied_request,
        "route": plan.route,
        "method_version": plan.method.info.version if plan.method else None,
        "reconstruction": about.reconstruction,
        "trained_on": about.trained_on,
        "trained_on_test": plan.trains_on_test,
        "shortfall": {str(each): short for each in sources if (short := catalog.count_mismatch(each))},
        "keys": Keys([step.key for step in plan.trainings], prediction.key, plan.key, plan.lineage),
        "fingerprints": plan.fingerprints,
        "settings": msgspec.to_builtins(prediction.adapter.settings)
        if isinstance(prediction, Prediction)
        else {},
        "steps": steps_of(plan),
    }
