"""From a truth and a predictions file to scores."""

from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.scoring.completion import score_completions
from amodalbench.scoring.detection import score_detections
from amodalbench.scoring.intervals import REPLICATES, draw, interval, paired
from amodalbench.scoring.predictions import Completions, Detections, Predictions, name_of, read_predictions
from amodalbench.scoring.protocols import Protocol, find_protocol
from amodalbench.scoring.scores import Comparison, Scores, Task, percent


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
    if isinstance(predictions, Detections):
        by_fraction = protocol.detection == "visible-fraction"
        measured = score_detections(truth, predictions, samples, by_fraction=by_fraction, breakdown=breakdown)
    else:
        measured = score_completions(truth, predictions, samples, protocol, breakdown=breakdown)
    scores = Scores(
        protocol.name,
        protocol.version,
        predictions.task,
        {name: percent(values[0]) for name, values in measured.values.items()},
        measured.counts,
        truth.remarks + predictions.notes + measured.notes,
        measured.breakdown,
        unscored={reason: int(count) for reason, count in measured.unscored.items() if count},
    )
    if intervals and len(samples.weights) == 1:
        scores.notes.append("No intervals: resampling needs at least two images or videos.")
    for name, values in measured.values.items():
        if bounds := interval(100 * values[1:]):
            scores.intervals[name] = bounds
            scores.replicates[name] = [value and round(value, 3) for value in map(percent, values[1:])]
    return scores
