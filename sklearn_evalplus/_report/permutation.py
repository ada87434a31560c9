"""The printed summary, the notes and the methods paragraph of a permutation test."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._data import Array
from .._format.document import Block
from .._format.numbers import format_estimate, format_pvalue
from .._format.tables import TextTable
from .._splitters._design import Design
from .._splitters._permutations import Permutations
from .._store.predictions import Note
from .._store.scores import Scores
from . import methods, wording
from .evaluation import procedure_sentences

_SHUFFLES = {
    "rows": "among the rows",
    "between_groups": "between whole groups, since each group has one",
    "within_groups": "within each group",
}
_FEW_PERMUTATIONS = 200
_MANY_FIXED_ROWS = 0.5


def permutation_notes(
    permutations: Permutations, null_scores: Array, design: Design, causes: Sequence[str]
) -> Iterator[Note]:
    n_distinct, n_drawn = permutations.count(), len(null_scores)
    if n_distinct < _FEW_PERMUTATIONS:
        yield Note(
            "few_permutations",
            f"The target has only {n_distinct:.0f} distinct permutations, so even a perfect model gets a p of about "
            f"{1 / n_distinct:.2g} or more. A large p says little here; only more data can change that.",
        )
    if n_drawn < 99:
        yield Note("few_permutations", f"p cannot be below {1 / (1 + n_drawn):.2g}. Raise n_permutations.")
    if permutations.scheme == "within_groups" and (fixed := permutations.share_of_fixed_rows()) >= _MANY_FIXED_ROWS:
        yield Note(
            "mostly_fixed_targets",
            f"{fixed:.0%} of the rows are in groups with one target, which no shuffle within groups changes. To test "
            "differences between groups, give every group one label, or leave out the groups that have several.",
        )
    if n_undefined := int(np.isnan(null_scores).sum()):
        yield Note(
            "undefined_null_scores",
            f"{n_undefined} null scores are undefined and count as good ones, so p is too large. Use fewer folds."
            + "".join(f" The first cause: {cause.splitlines()[0]}" for cause in causes[:1]),
        )
    if design.kind == "time_series":
        yield Note(
            "ordered_rows",
            "Shuffling destroys the order in time. If neighbouring targets are alike, p is too small: compare with a "
            "naive forecast instead.",
        )


def permutation_summary(
    scores: Scores, scheme: str, shuffle: str, row: Mapping[str, Any], notes: Sequence[Note]
) -> list[Block]:
    predictions, sign = scores.predictions, scores.metric.sign
    cells = [
        wording.directed_title(scores.metric),
        format_estimate(sign * row["score"]),
        f"{format_estimate(sign * row['null_mean'])} ({format_estimate(row['null_std'])})",
        format_pvalue(row["pvalue"]),
    ]
    where = " within groups" if scheme == "within_groups" else ""
    finding = (
        f"At the 5% level, the features tell something of the target{where}. That does not show that the score is "
        "useful, nor that no confounder is behind it."
        if row["pvalue"] <= 0.05
        else f"No skill above chance detected{where}. This does not show that there is none."
    )
    return [
        wording.headline([predictions]),
        TextTable([predictions.estimator, "score", "by chance (SD)", "p"], [cells]),
        "",
        f"Chance is the score of {wording.with_tuning('the procedure', [predictions])}, on {row['n_permutations']} "
        f"permutations of the target {_SHUFFLES[scheme]}{', inside each fold' if shuffle == 'within_folds' else ''}.",
        finding,
        *wording.note_lines(notes),
    ]


def permutation_methods(scores: Scores, scheme: str, shuffle: str, n_permutations: int) -> str:
    predictions = scores.predictions
    splits = "with any stratified splits drawn again"
    if shuffle == "within_folds":
        splits = "on the same splits, with the targets shuffled only inside each fold"
    return " ".join(
        [
            *procedure_sentences(predictions),
            f"To test against chance, the target was permuted {n_permutations} times {_SHUFFLES[scheme]}, and the "
            f"whole procedure was repeated each time, {splits}. The one-sided p-value "
            f"is one plus the number of permutations whose {scores.metric.title} was at least as good, over "
            f"{n_permutations + 1} (Ojala and Garriga, 2010).",
            methods.versions_sentence([predictions.versions]),
        ]
    )
