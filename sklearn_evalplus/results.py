"""The classes of what the functions and estimators return. Import them for type hints and ``isinstance``."""

from ._analyses.across_datasets import DatasetComparison
from ._analyses.bootstrap import BootstrapResult
from ._analyses.importance import ImportanceResult
from ._analyses.learning_curve import LearningCurveResult
from ._analyses.permutation import PermutationResult
from ._analyses.stability import StabilityResult
from ._inference.pairs import PairResult
from ._public import publish
from ._results.base import Result
from ._results.comparison import Comparison
from ._results.equivalence import EquivalenceResult
from ._results.evaluation import Evaluation
from ._results.labels import LabelsResult
from ._results.sample_size import SampleSizeResult
from ._results.sites import SitesResult
from ._results.subgroups import Subgroups
from ._store.predictions import Note
from ._tuning.decided import DecidedClassifier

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
