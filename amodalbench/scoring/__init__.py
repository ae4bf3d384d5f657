"""One evaluator for every predictions file. It imports no torch."""

from amodalbench.scoring.evaluator import compare, evaluate, read_predictions
from amodalbench.scoring.notes import Note
from amodalbench.scoring.scores import Comparison, Scores, Task
from amodalbench.scoring.tasks import TASKS

__all__ = ["TASKS", "Comparison", "Note", "Scores", "Task", "compare", "evaluate", "read_predictions"]
