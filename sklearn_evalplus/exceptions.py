"""The errors and warnings that this package raises."""

from sklearn.exceptions import FitFailedWarning

__all__ = ["CandidateFailedWarning", "EvaluationError", "ReliabilityWarning", "StorageError"]


class EvaluationError(ValueError):
    """No honest result exists: an outer fit failed, no candidate was usable, or a score is undefined."""


class StorageError(ValueError):
    """A checkpoint or saved result is damaged, foreign, too new or cannot be written."""


class CandidateFailedWarning(FitFailedWarning):
    """Some candidates failed during tuning, and were not chosen where they failed."""


class ReliabilityWarning(UserWarning):
    """A statistic is undefined for these data, or a method is known to mislead on them."""
