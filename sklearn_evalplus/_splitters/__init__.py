"""Splitters that keep groups whole and classes balanced."""

from ._base import NestedSplit
from ._holdout import HoldoutSplit, PredefinedHoldoutSplit, train_validation_test_split
from ._kfold import BootstrapSplit, NestedKFold

__all__ = [
    "BootstrapSplit",
    "HoldoutSplit",
    "NestedKFold",
    "NestedSplit",
    "PredefinedHoldoutSplit",
    "train_validation_test_split",
]
