"""The printed summary and the methods sentences of the features' importance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data import Array, Table
from .._format.document import Block
from .._format.tables import TextTable
from .._store.predictions import Note
from . import wording

_MOST_FEATURES_PRINTED = 20


class ImportanceSetting(NamedTuple):
    """How the importance was measured."""

    headline: str
    estimator: str
    metric: str  # its title
    sign: int
    n_repeats: int
    is_within_parts: bool

    @property
    def change(self) -> str:
        return f"{'rise' if self.sign < 0 else 'fall'} in {self.metric}"

    @property
    def place(self) -> str:
        return "within each outer test part" if self.is_within_parts else "among all test rows"


def by_importance(table: Table, most: int) -> Array:
    return np.argsort(-table["importance"], kind="stable")[:most]


def importance_summary(
    setting: ImportanceSetting, table: Table, stability: float, notes: Sequence[Note]
) -> list[Block]:
    shown, n_features = by_importance(table, _MOST_FEATURES_PRINTED), len(table["feature"])
    largest = np.nan_to_num(np.abs(table["importance"])).max() or 1
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    columns = {
        "feature": [str(name) for name in table["feature"][shown]],
        setting.change: [f"{value:+.{decimals}f}" for value in table["importance"][shown]],
    }
    if not np.isnan(table["std"]).all():
        columns["SD over splits"] = [f"{value:.{decimals}f}" for value in table["std"][shown]]
    if "selected" in table:
        columns["selected"] = [f"{share:.0%}" for share in table["selected"][shown]]
    lines = [f"These are the first {len(shown)} of {n_features} features."] if len(shown) < n_features else []
    lines.append(
        f"Each feature was shuffled {setting.place}. That shows what {setting.estimator} relies on, not what causes "
        "the target; features that stand in for each other each look unimportant. The SD is no standard error."
    )
    if not math.isnan(stability):
        lines.append(
            f"Stability of the selection: {stability:.2f} (1 is always the same, 0 is chance). The training sets "
            "overlap, so new data would agree less."
        )
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return [setting.headline, TextTable(list(columns), rows), "", *lines, *wording.note_lines(notes)]


def importance_methods(setting: ImportanceSetting, stability: float) -> str:
    text = (
        f"The importance of a feature was the mean {setting.change} on the test rows when its values were permuted "
        f"{setting.place} ({setting.n_repeats} times), with the fitted models held fixed (Breiman, 2001)."
    )
    if math.isnan(stability):
        return text
    return f"{text} The stability of the selection over the outer splits is the index of Nogueira et al. (2018)."
