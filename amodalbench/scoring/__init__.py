"""One evaluator for every predictions file. It imports no torch."""

from amodalbench.scoring.evaluator import Evaluation, evaluate, read_predictions
from amodalbench.scoring.notes import Note
from amodalbench.scoring.scores import Comparison, Scores, Task
from amodalbench.scoring.tasks import TASKS

__all__ = ["TASKS", "Comparison", "Evaluation", "Note", "Scores", "Task", "evaluate", "read_predictions"]
