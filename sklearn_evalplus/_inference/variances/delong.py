"""DeLong's variance of one model's ROC AUC on one test set. ``stats.delong_test`` has that of a difference."""

from ..._store.scores import Scores
from ...stats._delong import auc_and_variance, count_wins
from ..estimate import Estimate


def estimate(a: Scores, b: Scores | None) -> Estimate:
    assert a.formula_inputs is not None
    assert b is None
    return Estimate.of(a, None, "delong", auc_and_variance(*count_wins(*a.formula_inputs))[1], None)
