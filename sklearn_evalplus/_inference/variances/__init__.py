"""The ways to make an ``Estimate`` of one estimator's ``Scores``, or of the difference of two."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._scoring.scores import Scores, once
from ...stats._test_set import auc_and_variance, count_wins
from ..estimate import Estimate
from . import bootstrap, influence, seeds, splits


class Variance(NamedTuple):
    """One way to estimate a variance."""

    title: str
    make: Callable[[Scores, Scores | None], Estimate]


def _delong(a: Scores, b: Scores | None) -> Estimate:
    """Return the estimate of one model's ROC AUC. ``stats.delong_test`` has that of a difference."""
    assert a.formula_inputs is not None
    return Estimate.of(a, None, "delong", auc_and_variance(*count_wins(*a.formula_inputs))[1], None)


VARIANCES = {
    "influence": Variance("the influence variance", influence.estimate),
    "guarded": Variance("the guarded variance", splits.guarded),
    "corrected": Variance("Nadeau and Bengio's corrected variance", partial(splits.estimate, "corrected")),
    "naive": Variance("a variance that takes the splits as independent", partial(splits.estimate, "naive")),
    "bootstrap": Variance("the bootstrap variance", bootstrap.estimate),
    "seeds": Variance("the variance over training seeds and test rows", seeds.estimate),
    "delong": Variance("DeLong's variance", _delong),
}


def estimate_by(source: str, a: Scores, b: Scores | None = None) -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``, with the named variance. It may raise ``Undefined``."""
    return _estimate_alone(a, source) if b is None else VARIANCES[source].make(a, b)


@once
def _estimate_alone(scores: Scores, source: str) -> Estimate:
    return VARIANCES[source].make(scores, None)
