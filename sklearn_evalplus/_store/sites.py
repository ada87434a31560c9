"""The same predictions, seen as those of several sites."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, codes_by_appearance, first_conflict, first_leaked
from .._scoring.rows import TestRows
from .predictions import Predictions
from .regrouping import label_of_each_row, subgroups_of


def sites_of(predictions: Predictions, view: TestRows, sites: Any, groups: Any) -> tuple[dict[Any, Predictions], bool]:
    """Return each site's predictions with its subjects as their groups, and whether a site trained its own models."""
    if predictions.design.seeds:
        raise ValueError("by_site takes the sites as independent, but a seed moves them all. Evaluate one seed.")
    labels, target, rows = label_of_each_row(predictions, sites, "sites"), predictions.target, view.distinct
    codes = codes_by_appearance(labels)
    if groups is not None:
        target = replace(target, groups_are_copies=False).with_groups(label_of_each_row(predictions, groups, "groups"))
        assert target.groups is not None
        if (row := _on_both_sides(predictions, view, target.groups)) is not None:
            raise ValueError(
                f"The subject {target.name_of_group(row)!r} is on both sides of a split, so a model was tested on a "
                "subject that it had trained on. Evaluate again with groups=."
            )
    if target.groups is not None:
        if places := first_conflict(target.groups[rows], codes[rows]):
            one, other = labels[rows[list(places)]].tolist()
            raise ValueError(
                f"The subject {target.name_of_group(rows[places[1]])!r} is in two sites, {one!r} and {other!r}, so the "
                "sites are not independent. Give each subject one site, or pass the true subjects as groups=."
            )
        if len(np.unique(target.groups[rows])) == len(np.unique(codes[rows])):  # the groups are the sites themselves
            target = replace(target, groups=None, group_names=None)
    by_site = subgroups_of(replace(predictions, target=target), view, labels, "sites")
    if len(by_site) < 2:
        raise ValueError("by_site needs at least two sites among the tested rows. For one, use interval().")
    return by_site, _on_both_sides(predictions, view, codes) is not None


def _on_both_sides(predictions: Predictions, view: TestRows, codes: Array) -> int | None:
    """Return a test row whose code is also in its split's training set, or None."""
    for split, test in zip(view.split_positions, view.parts, strict=True):
        train = predictions.splits[split].train.array()
        if (row := first_leaked(codes, train[view.weight_of[train] > 0], test)) is not None:
            return row
    return None
