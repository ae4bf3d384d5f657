"""Turn a ground truth and a predictions file into scores."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.scoring.diagnosis import CompletionErrors, DetectionErrors
from amodalbench.scoring.intervals import FEWEST_UNITS, REPLICATES, draw, paired, set_intervals
from amodalbench.scoring.notes import Note
from amodalbench.scoring.predictions import Completions, Detections, Predictions, name_of, open_predictions
from amodalbench.scoring.protocols import find_protocol
from amodalbench.scoring.scores import Comparison, Scores, Task, percent, ratio
from amodalbench.scoring.tasks import TASKS

if TYPE_CHECKING:
    import pandas as pd


class Evaluation:
    """One predictions file laid over its ground truth. It is read and measured once.

    By default the content tells the task. An empty list tells nothing, so `protocol` decides.
    """

    @paused_collector()
    def __init__(
        self, truth: Dataset, source: Predictions, task: Task | None = None, protocol: str = "standard"
    ) -> None:
        self.truth, self.name = truth, name_of(source)
        file = open_predictions(source, truth)
        self.task = TASKS[task or file.task or find_protocol(protocol).tasks[0]]
        self.scorer = self.task.scorer(truth, self.task.read(file))
        self._notes = [Note("text", detail=remark) for remark in truth.remarks] + file.notes

    @paused_collector()
    def scores(
        self,
        protocol: str = "standard",
        *,
        breakdown: bool = False,
        intervals: bool = False,
        diagnosis: bool = False,
    ) -> Scores:
        rule = find_protocol(protocol)
        if self.task.name not in rule.tasks:
            raise BadInput(
                f"{self.name} holds {self.task.name}s, but `{protocol}` scores only {rule.tasks[0]}"
            )
        samples = draw(self.truth.frames, REPLICATES if intervals else 0)
        measured = self.scorer.score(samples, rule, breakdown=breakdown)
        scores = Scores(
            rule.name,
            rule.version,
            self.task.name,
            {name: percent(values[0]) for name, values in measured.values.items()},
            measured.counts,
            self._notes + measured.notes,
            measured.breakdown,
            unscored={reason: int(count) for reason, count in measured.unscored.items() if count},
        )
        units = samples.weights.shape[1]
        if intervals and units < FEWEST_UNITS:
            reason = f"resampling needs at least {FEWEST_UNITS} images or videos"
            scores.caveats.append(Note("no intervals", detail=reason))
        elif intervals:
            replicates = {name: values[1:] for name, values in measured.values.items()}
            set_intervals(scores, replicates, units)
        if diagnosis:
            scores.diagnosis = self._errors.summary()
        return scores

    @cached_property
    def _errors(self) -> CompletionErrors | DetectionErrors:
        return self.task.errors(self.scorer)

    @cached_property
    def objects(self) -> dict[str, NDArray[Any]]:
        """Return columns of facts about the scored objects, with each `instance` and predicted `mask`."""
        (overlap, columns), instances = self._errors.by_object(), self.scorer.objects
        shown = np.array([each.visible is not None for each in instances], np.bool_)
        facts = {
            "instance": np.fromiter(instances, object),
            "mask": np.fromiter(overlap.masks[0], object),
            "image": np.array([self.truth.frames[each.frame].path for each in instances], object),
            "class": np.array([self.truth.categories[each.category_id] for each in instances], object),
            "size": self.scorer.area,
            "hidden_share": np.where(shown, ratio(self.scorer.hidden, self.scorer.area), np.nan),
        }
        return {name: np.asarray(column)[self._errors.scored] for name, column in (facts | columns).items()}

    def data_frame(self) -> "pd.DataFrame":
        """Return `objects` as users see it, with each object's address first."""
        import pandas as pd  # slow to import

        columns = {name: column for name, column in self.objects.items() if name not in ("instance", "mask")}
        addresses = pd.DataFrame([self.truth.address(each) for each in self.objects["instance"]])
        table = pd.concat([addresses, pd.DataFrame(columns)], axis=1)
        return table.astype({"detection": "Int64"}) if "detection" in table else table

    def compare(self, second: "Evaluation", protocol: str = "standard") -> Comparison:
        """Subtract the second's scores from these, with intervals from the same bootstrap samples."""
        if self.task != second.task:
            raise BadInput(
                f"{self.name} holds {self.task.name}s, but {second.name} holds {second.task.name}s"
            )
        return paired(*(each.scores(protocol, breakdown=True, intervals=True) for each in (self, second)))


def evaluate(
    truth: Dataset,
    predictions: Predictions,
    protocol: str = "standard",
    *,
    breakdown: bool = False,
    intervals: bool = False,
    task: Task | None = None,
) -> Scores:
    evaluation = Evaluation(truth, predictions, task, protocol)
    return evaluation.scores(protocol, breakdown=breakdown, intervals=intervals)


@paused_collector()
def read_predictions(source: Predictions, truth: Dataset, task: Task) -> Detections | Completions:
    """Read predictions, and check them against the ground truth."""
    return TASKS[task].read(open_predictions(source, truth))
