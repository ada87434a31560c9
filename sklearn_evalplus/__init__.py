"""Fast nested cross-validation and honest model comparison for scikit-learn."""

from . import exceptions, metrics, plot, results, stats
from ._analyses.across_datasets import compare_across_datasets
from ._analyses.bootstrap import bootstrap_score
from ._analyses.importance import feature_importance
from ._analyses.learning_curve import evaluate_learning_curve
from ._analyses.permutation import permutation_test
from ._analyses.stability import resampling_stability
from ._api.compare import compare_estimators, compare_evaluations
from ._api.elsewhere import evaluate_fitted, evaluate_predictions, evaluate_scores
from ._api.ensemble import FoldEnsembleClassifier
from ._api.nested import NestedCrossValidator
from ._io.old_pickles import register_old_modules
from ._public import publish
from ._report.html import write_report
from ._results.base import load_result
from ._results.comparison import Comparison
from ._results.evaluation import Evaluation
from ._search.early_stopping import EarlyStopping
from ._splitters._holdout import HoldoutSplit, PredefinedHoldoutSplit, train_validation_test_split
from ._splitters._kfold import BootstrapSplit, NestedKFold
from ._version import __version__
from .metrics import ConfusionMatrix, f_alpha_score, make_f_alpha_scorer, make_uar_scorer, uar_score
from .stats import Interval

__all__ = [
    "BootstrapSplit",
    "Comparison",
    "ConfusionMatrix",
    "EarlyStopping",
    "Evaluation",
    "FoldEnsembleClassifier",
    "HoldoutSplit",
    "Interval",
    "NestedCrossValidator",
    "NestedKFold",
    "PredefinedHoldoutSplit",
    "__version__",
    "bootstrap_score",
    "compare_across_datasets",
    "compare_estimators",
    "compare_evaluations",
    "evaluate_fitted",
    "evaluate_learning_curve",
    "evaluate_predictions",
    "evaluate_scores",
    "exceptions",
    "f_alpha_score",
    "feature_importance",
    "load_result",
    "make_f_alpha_scorer",
    "make_uar_scorer",
    "metrics",
    "permutation_test",
    "plot",
    "resampling_stability",
    "results",
    "stats",
    "train_validation_test_split",
    "uar_score",
    "write_report",
]

register_old_modules()
publish(__name__)
