"""One evaluator for every predictions file. It imports no torch."""

from amodalbench.scoring.evaluator import compare, evaluate
from amodalbench.scoring.scores import Comparison, Scores

__all__ = ["Comparison", "Scores", "compare", "evaluate"]
