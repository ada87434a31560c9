"""Adjusting p-values for the number of comparisons."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .._data import Array

CORRECTIONS = {"holm": "Holm", "bonferroni": "Bonferroni", "fdr_bh": "Benjamini-Hochberg", None: ""}


def adjust_pvalues(pvalues: Sequence[float], correction: str | None) -> Array:
    """A NaN counts as 1 in the family, and stays NaN."""
    undefined = np.isnan(pvalues)
    adjusted = np.where(undefined, 1.0, pvalues)
    if correction == "holm":
        order = np.argsort(adjusted)
        adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    elif correction == "bonferroni":
        adjusted = adjusted * len(adjusted)
    elif correction == "fdr_bh":
        adjusted = np.atleast_1d(stats.false_discovery_control(adjusted))
    return np.where(undefined, np.nan, np.minimum(adjusted, 1.0))
