"""Names that are defined elsewhere."""

from .tuning import (  # adapter
    CandidateScorer,
    CostScorer,
    Scorer,
    ScoringLike,
    metric_scorer,
    name_scoring,
    resolve_scorer,
    scores_by_accuracy,
    weights_for,
)

__all__ = [
    "CandidateScorer",
    "CostScorer",
    "Scorer",
    "ScoringLike",
    "metric_scorer",
    "name_scoring",
    "resolve_scorer",
    "scores_by_accuracy",
    "weights_for",
]
