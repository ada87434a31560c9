"""The classes of what the functions and estimators return. Import them for type hints and ``isinstance``."""

from ._analyses.across_datasets import DatasetComparison
from ._analyses.bootstrap import BootstrapResult
from ._analyses.breakdown import LabelsResult
from ._analyses.importance import ImportanceResult
from ._analyses.learning_curve import LearningCurveResult
from ._analyses.margins import EquivalenceResult
from ._analyses.permutation import PermutationResult
from ._analyses.sample_size import SampleSizeResult
from ._analyses.sites import SitesResult
from ._analyses.stability import StabilityResult
from ._analyses.subgroups import Subgroups
from ._inference.pairs import PairResult
from ._public import publish
from ._results.base import Result
from ._results.comparison import Comparison
from ._results.evaluation import Evaluation
from ._scoring.predictions import Note
from ._search.decided import DecidedClassifier

__all__ = [
    "BootstrapResult",
    "Comparison",
    "DatasetComparison",
    "DecidedClassifier",
    "EquivalenceResult",
    "Evaluation",
    "ImportanceResult",
    "LabelsResult",
    "LearningCurveResult",
    "Note",
    "PairResult",
    "PermutationResult",
    "Result",
    "SampleSizeResult",
    "SitesResult",
    "StabilityResult",
    "Subgroups",
]

publish(__name__, but=["Comparison", "Evaluation"])  # those are at home at the top level
