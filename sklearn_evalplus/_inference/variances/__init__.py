"""The ways to make an ``Estimate`` of one estimator's ``Scores``, or of the difference of two."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._store.scores import Scores
from ..estimate import Estimate
from . import bootstrap, delong, influence, splits


class Variance(NamedTuple):
    """One way to estimate a variance."""

    title: str
    make: Callable[[Scores, Scores | None], Estimate]


VARIANCES = {
    "influence": Variance("the influence variance", influence.estimate),
    "guarded": Variance("the guarded variance", splits.guarded),
    "guarded_shares": Variance("the guarded variance, widened for the class shares", splits.guarded_with_shares),
    "corrected": Variance("Nadeau and Bengio's corrected variance", partial(splits.estimate, "corrected")),
    "naive": Variance("a variance that takes the splits as independent", partial(splits.estimate, "naive")),
    "bootstrap": Variance("the bootstrap variance", bootstrap.estimate),
    "fixed_bootstrap": Variance("the bootstrap variance", partial(bootstrap.estimate, with_all_shares=False)),
    "delong": Variance("DeLong's variance", delong.estimate),
}


def estimate_by(source: str, a: Scores, b: Scores | None = None) -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``, with the named variance. It may raise ``Undefined``."""
    if b is not None:
        return VARIANCES[source].make(a, b)
    if ("estimate", source) not in a.cache:
        a.cache["estimate", source] = VARIANCES[source].make(a, None)
    estimate: Estimate = a.cache["estimate", source]
    return estimate
