"""Figures of results, in scikit-learn's Display style. They need the ``plot`` extra.

Each ``from_result`` draws at once, on ``ax`` if one is given, and returns a display with ``ax_`` and ``figure_``.
"""

from ._classification import ConfusionDisplay, LiftDisplay, PrecisionRecallDisplay, RocDisplay
from ._questions import ImportanceDisplay, LearningCurveDisplay, PermutationDisplay
from ._ranks import CriticalDifferenceDisplay, RanksDisplay
from ._regression import PredictionErrorDisplay
from ._scores import DifferencesDisplay, ScoresDisplay
from ._splits import SplitsDisplay
from ._tuning import ChosenParamsDisplay, TuningCurveDisplay
from ._usefulness import CalibrationCurveDisplay, DecisionCurveDisplay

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
