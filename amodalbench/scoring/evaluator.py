"""Turn a ground truth and a predictions file into scores."""

from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.scoring.intervals import FEWEST_UNITS, REPLICATES, draw, paired, set_intervals
from amodalbench.scoring.notes import Note
from amodalbench.scoring.predictions import Completions, Detections, Predictions, name_of, open_predictions
from amodalbench.scoring.protocols import find_protocol
from amodalbench.scoring.scores import Comparison, Scores, Task, percent
from amodalbench.scoring.tasks import TASKS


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
        self, protocol: str = "standard", *, breakdown: bool = False, intervals: bool = False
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
        return scores

    def compare(self, second: "Evaluation", protocol: str = "standard") -> Comparison:
        """Subtract the second's scores from these, with intervals from the same bootstrap samples."""
        if self.task != second.task:
            raise BadInput(
                f"{self.name} holds {self.task.name}s, but {second.name} holds {second.task.name}s"
            )
        return paired(*(each.scores(protocol, intervals=True) for each in (self, second)))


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
