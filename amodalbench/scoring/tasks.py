"""The two tasks. Whatever depends on the task, and needs no torch, is looked up here."""

from collections.abc import Callable
from dataclasses import dataclass

from amodalbench.scoring import completion, detection
from amodalbench.scoring.completion import CompletionScorer
from amodalbench.scoring.detection import DetectionScorer
from amodalbench.scoring.diagnosis import CompletionErrors, DetectionErrors
from amodalbench.scoring.predictions import Completions, Detections, PredictionsFile
from amodalbench.scoring.scores import Task


@dataclass(frozen=True)
class TaskSpec:
    name: Task
    metrics: tuple[str, ...]  # in the order that they are printed
    main_metric: str  # the one that validation follows and charts show
    smoke_set: str  # the generated set on which smoke tests run
    read: Callable[[PredictionsFile], Completions | Detections]
    scorer: Callable[..., CompletionScorer | DetectionScorer]  # takes the ground truth, and what `read` gave
    errors: Callable[..., CompletionErrors | DetectionErrors]  # takes the scorer


TASKS: dict[Task, TaskSpec] = {
    "completion": TaskSpec(
        name="completion",
        metrics=completion.METRICS,
        main_metric="mIoU_full",
        smoke_set="orbit-simple",
        read=PredictionsFile.completions,
        scorer=CompletionScorer,
        errors=CompletionErrors,
    ),
    "detection": TaskSpec(
        name="detection",
        metrics=detection.METRICS,
        main_metric="AP",
        smoke_set="tabletop",
        read=PredictionsFile.detections,
        scorer=DetectionScorer,
        errors=DetectionErrors,
    ),
}
