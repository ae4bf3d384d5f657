"""One evaluator scores every predictions file. It imports no torch."""

from amodalbench.scoring.evaluator import TASKS, Evaluation, evaluate
from amodalbench.scoring.scores import Comparison, Scores, Task

__all__ = ["TASKS", "Comparison", "Evaluation", "Scores", "Task", "evaluate"]
