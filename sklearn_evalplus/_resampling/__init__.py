"""Procedures built on refitting to resampled training sets."""

from .bootstrap import bootstrap_score
from .ensemble import FoldEnsembleClassifier
from .stability import resampling_stability

__all__ = ["FoldEnsembleClassifier", "bootstrap_score", "resampling_stability"]
