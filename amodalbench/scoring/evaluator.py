"""From a truth and a predictions file to scores."""

from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.scoring.intervals import REPLICATES, draw, interval, paired
from amodalbench.scoring.notes import Note
from amodalbench.scoring.predictions import Completions, Detections, Predictions, name_of, open_predictions
from amodalbench.scoring.protocols import Protocol, find_protocol
from amodalbench.scoring.scores import Comparison, Scores, Task, percent
from amodalbench.scoring.tasks import TASKS


@paused_collector()
def evaluate(
    truth: Dataset,
    predictions: Predictions,
    protocol: str = "standard",
    *,
    breakdown: bool = False,
    intervals: bool = False,
    task: Task | None = None,
) -> Scores:
    """The content tells the task; give `task` if it may be an empty list."""
    rule = find_protocol(protocol)
    return score(
        truth, read_for(rule, truth, predictions, task), rule, breakdown=breakdown, intervals=intervals
    )


def compare(
    truth: Dataset,
    first: Predictions,
    second: Predictions,
    protocol: str = "standard",
    *,
    task: Task | None = None,
) -> Comparison:
    """First minus second, with intervals from the same bootstrap samples."""
    scores = [evaluate(truth, path, protocol, intervals=True, task=task) for path in (first, second)]
    if scores[0].task != scores[1].task:
        raise BadInput(
            f"{name_of(first)} holds {scores[0].task}s, but {name_of(second)} holds {scores[1].task}s"
        )
    return paired(*scores)


@paused_collector()
def read_predictions(
    source: Predictions, truth: Dataset, task: Task | None = None
) -> Detections | Completions:
    """Read predictions and check them against the ground truth. By default the content tells the task."""
    file = open_predictions(source, truth)
    predictions = TASKS[task or file.task].read(file)
    predictions.notes += file.notes
    return predictions


def read_for(
    protocol: Protocol, truth: Dataset, path: Predictions, task: Task | None
) -> Detections | Completions:
    """Read predictions that `protocol` can score."""
    predictions = read_predictions(path, truth, task)
    if predictions.task in protocol.tasks:
        return predictions
    if task is None and not predictions.amodal:
        return Completions({})
    raise BadInput(
        f"{name_of(path)} holds {predictions.task}s, but `{protocol.name}` scores only {protocol.tasks[0]}"
    )


def score(
    truth: Dataset,
    predictions: Detections | Completions,
    protocol: Protocol,
    *,
    breakdown: bool = False,
    intervals: bool = False,
) -> Scores:
    samples = draw(truth.frames, REPLICATES if intervals else 0)
    measured = TASKS[predictions.task].score(truth, predictions, samples, protocol, breakdown=breakdown)
    scores = Scores(
        protocol.name,
        protocol.version,
        predictions.task,
        {name: percent(values[0]) for name, values in measured.values.items()},
        measured.counts,
        [Note("text", detail=remark) for remark in truth.remarks] + predictions.notes + measured.notes,
        measured.breakdown,
        unscored={reason: int(count) for reason, count in measured.unscored.items() if count},
    )
    if intervals and len(samples.weights) == 1:
        scores.caveats.append(Note("no intervals", detail="resampling needs at least two images or videos"))
    for name, values in measured.values.items():
        if bounds := interval(100 * values[1:]):
            scores.intervals[name] = bounds
            scores.replicates[name] = [value and round(value, 3) for value in map(percent, values[1:])]
    return scores
