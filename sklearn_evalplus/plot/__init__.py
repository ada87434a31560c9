"""Figures of results, in scikit-learn's Display style. They need the ``plot`` extra.

Each ``from_result`` takes its class's arguments, draws on ``ax`` if one is given, and returns the display.
"""

from ._classification import ConfusionDisplay, LiftDisplay, PrecisionRecallDisplay, RocDisplay
from ._questions import ImportanceDisplay, LearningCurveDisplay, PermutationDisplay
from ._scores import CriticalDifferenceDisplay, DifferencesDisplay, RanksDisplay, ScoresDisplay
from ._tuning import ChosenParamsDisplay, SplitsDisplay, TuningCurveDisplay
from ._usefulness import CalibrationCurveDisplay, DecisionCurveDisplay, PredictionErrorDisplay

__all__ = [
    "CalibrationCurveDisplay",
    "ChosenParamsDisplay",
    "ConfusionDisplay",
    "CriticalDifferenceDisplay",
    "DecisionCurveDisplay",
    "DifferencesDisplay",
    "ImportanceDisplay",
    "LearningCurveDisplay",
    "LiftDisplay",
    "PermutationDisplay",
    "PrecisionRecallDisplay",
    "PredictionErrorDisplay",
    "RanksDisplay",
    "RocDisplay",
    "ScoresDisplay",
    "SplitsDisplay",
    "TuningCurveDisplay",
]
