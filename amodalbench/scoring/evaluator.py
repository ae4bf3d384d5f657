"""Turn a ground truth and a predictions file into scores."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.scoring import completion, detection
from amodalbench.scoring.diagnosis import CompletionErrors, DetectionErrors
from amodalbench.scoring.notes import Note
from amodalbench.scoring.predictions import Predictions, PredictionsFile
from amodalbench.scoring.protocols import find_protocol
from amodalbench.scoring.scores import REPLICATES, Comparison, Scores, Task, draw, paired, percent, ratio

if TYPE_CHECKING:
    import pandas as pd


class TaskSpec(NamedTuple):
    """Whatever depends on the task, and needs no torch, is looked up here."""

    metrics: tuple[str, ...]  # in the order that they are printed
    main_metric: str  # the one that validation follows and charts show
    smoke_set: str  # the generated set on which smoke tests run
    scorer: type[completion.CompletionScorer | detection.DetectionScorer]
    errors: Callable[..., CompletionErrors | DetectionErrors]  # it takes the scorer


TASKS: dict[Task, TaskSpec] = {
    "completion": TaskSpec(
        completion.METRICS, "mIoU_full", "orbit-simple", completion.CompletionScorer, CompletionErrors
    ),
    "detection": TaskSpec(detection.METRICS, "AP", "tabletop", detection.DetectionScorer, DetectionErrors),
}


class Evaluation:
    """It lays one predictions file over its ground truth. The file is read and measured once.

    By default the content tells the task. An empty list tells nothing, so `protocol` decides.
    """

    @paused_collector()
    def __init__(
        self, truth: Dataset, source: Predictions, task: Task | None = None, protocol: str = "standard"
    ) -> None:
        file = PredictionsFile(source, truth)
        self.truth, self.name = truth, file.name
        self.task = task or file.task or find_protocol(protocol).tasks[0]
        self.scorer = TASKS[self.task].scorer(file)
        self._notes = [Note("text", detail=remark) for remark in truth.remarks] + file.notes

    @paused_collector()
    def scores(
        self, protocol: str, breakdown: bool = False, intervals: bool = False, diagnosis: bool = False
    ) -> Scores:
        rule = find_protocol(protocol)
        if self.task not in rule.tasks:
            raise BadInput(f"{self.name} holds {self.task}s, but `{protocol}` scores only {rule.tasks[0]}")
        samples = draw(self.truth, REPLICATES if intervals else 0)
        scores = Scores(rule.name, rule.version, self.task, {}, {}, list(self._notes))
        if diagnosis:
            scores.diagnosis = self._errors.summary()
        values = self.scorer.score(scores, samples, rule, breakdown)
        scores.metrics = {name: percent(shares[0]) for name, shares in values.items()}
        scores.unscored = {reason: int(count) for reason, count in scores.unscored.items() if count}
        if intervals:
            scores.add_intervals({name: it[1:] for name, it in values.items()}, samples.weights.shape[1])
        return scores

    @cached_property
    def _errors(self) -> CompletionErrors | DetectionErrors:
        return TASKS[self.task].errors(self.scorer)

    @cached_property
    def objects(self) -> dict[str, NDArray[Any]]:
        """Return columns of facts about the scored objects, with each `instance` and predicted `mask`."""
        (overlap, columns), instances = self._errors.by_object(), self.scorer.objects
        full, hidden = overlap.ious()
        shown = np.array([each.visible is not None for each in instances], np.bool_)
        facts = {
            "instance": np.fromiter(instances, object),
            "mask": np.fromiter(overlap.masks[0], object),
            "image": np.array([self.truth.frames[each.frame].path for each in instances], object),
            "class": np.array([self.truth.categories[each.category_id] for each in instances], object),
            "size": self.scorer.area,
            "hidden_share": np.where(shown, ratio(self.scorer.hidden, self.scorer.area), np.nan),
            "iou_full": 100 * full,
            "iou_occ": 100 * hidden,
        }
        return {name: np.asarray(column)[self._errors.scored] for name, column in (facts | columns).items()}

    def data_frame(self) -> "pd.DataFrame":
        """Return `objects` as users see it, with each object's address first."""
        import pandas as pd  # slow to import

        columns = {name: column for name, column in self.objects.items() if name not in ("instance", "mask")}
        addresses = pd.DataFrame([self.truth.address(each) for each in self.objects["instance"]])
        table = pd.concat([addresses, pd.DataFrame(columns)], axis=1)
        return table.astype({"detection": "Int64"}) if "detection" in table else table

    def compare(self, second: "Evaluation", protocol: str) -> Comparison:
        """Subtract the second's scores from these, with intervals from the same bootstrap samples."""
        if self.task != second.task:
            raise BadInput(f"{self.name} holds {self.task}s, but {second.name} holds {second.task}s")
        return paired(*(each.scores(protocol, breakdown=True, intervals=True) for each in (self, second)))


def evaluate(
    truth: Dataset, source: Predictions, protocol: str = "standard", task: Task | None = None, **options: bool
) -> Scores:
    """Score in one call, with the options of `Evaluation.scores`."""
    return Evaluation(truth, source, task, protocol).scores(protocol, **options)
