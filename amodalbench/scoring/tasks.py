"""The two tasks. Whatever depends on the task, and needs no torch, is looked up here."""

from collections.abc import Callable
from dataclasses import dataclass

from amodalbench.scoring.completion import METRICS, score_completions
from amodalbench.scoring.detection import score_detections
from amodalbench.scoring.predictions import Completions, Detections, PredictionsFile
from amodalbench.scoring.scores import Measured, Task


@dataclass(frozen=True)
class TaskSpec:
    name: Task
    metrics: tuple[str, ...]  # in the order that they are printed
    main_metric: str  # the one that validation follows and charts show
    smoke_set: str  # the generated set on which smoke tests run
    read: Callable[[PredictionsFile], Completions | Detections]
    score: Callable[..., Measured]  # takes the ground truth, what `read` gave, the samples and the protocol


TASKS: dict[Task, TaskSpec] = {
    "completion": TaskSpec(
        name="completion",
        metrics=METRICS,
        main_metric="mIoU_full",
        smoke_set="orbit-simple",
        read=PredictionsFile.completions,
        score=score_completions,
    ),
    "detection": TaskSpec(
        name="detection",
        metrics=("AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AP_occ", "AP_visible"),
        main_metric="AP",
        smoke_set="tabletop",
        read=PredictionsFile.detections,
        score=score_detections,
    ),
}
