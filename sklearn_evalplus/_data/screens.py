"""Leaks in the user's own table: copies of a row, rows of one subject, and a column that gives the target away."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .arrays import Array, Split, is_sparse, n_columns, take_columns, take_pairwise, take_rows, with_natural_dtype
from .targets import Dataset, Target

_N_BLOCKS, _BLOCK_ROWS, _N_QUERIES, _DISTANCE_COLUMNS = 3, 500, 400, 40
_WINDOWS = (25, 100)  # rows, within which two rows are neighbours in the table
_LEAST_NEAR, _LEAST_GAIN = 0.25, 0.1
_FIRST_ROWS, _SECOND_ROWS, _MOST_COLUMNS, _N_SUSPECTS = 64, 4000, 5000, 12
_LEAST_ROWS, _LEAST_CASES = 30, 10


class Finding(NamedTuple):
    """The code and the message of a note."""

    code: str
    message: str


def screen(data: Dataset, splits: Sequence[Split], has_time: bool) -> list[Finding]:
    """Return what a sample of the table shows of forgotten subjects and telltale columns.

    ``has_time`` says whether the caller takes a ``time`` argument. An X that is no table shows nothing.
    """
    target, parts = data.target, np.full(data.n, -1)
    findings: list[Finding] = []
    for number, split in enumerate(splits):
        parts[split.test.array()] = number
    usable = np.flatnonzero(target.is_labelled * (1 if data.sample_weight is None else data.sample_weight))
    may_be_dependent = data.groups is None and target.periods is None
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        if len(usable) >= _LEAST_ROWS and n_columns(_as_table(take_rows(data.X, usable[:1]))):
            findings += _on_columns(data, usable, parts if may_be_dependent else None, has_time)
            if may_be_dependent and all(one.code != "dependent_rows" for one in findings):
                findings += _on_neighbours(data, usable, parts, has_time)
    return findings


def _as_numbers(X: Any, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return some cells as numbers, and which columns held text. Text counts by its sorted order; NaN comes last."""
    cells = take_pairwise(X, rows, columns) if isinstance(X, np.ndarray) else take_rows(X, rows)
    cells = cells if isinstance(X, np.ndarray) else take_columns(_as_table(cells), columns)
    table, is_text = np.zeros((len(rows), len(columns))), np.zeros(len(columns), dtype=bool)
    try:
        table[:] = cells.toarray() if is_sparse(cells) else cells
    except (TypeError, ValueError):
        for i in range(len(columns)):
            column = np.asarray(cells.iloc[:, i] if hasattr(cells, "iloc") else cells[:, i])
            try:
                table[:, i] = column
            except (TypeError, ValueError):
                table[:, i], is_text[i] = np.unique(column.astype(str), return_inverse=True)[1], True
    return np.nan_to_num(table, nan=np.finfo(float).max), is_text


def _outcome(target: Target, rows: Array) -> Array:
    """Return whole numbers for classes, or else the ranks of the target's first column or of the survival times."""
    values = (target.y["time"] if target.y.dtype.names else target.y.reshape(len(target.y), -1)[:, 0])[rows]
    distinct, codes = np.unique(values, return_inverse=True)
    return np.asarray(codes if target.is_classification or len(distinct) < 3 else rankdata(codes).astype(float))


def _losses(first: Array, second: Array) -> Array:
    """Return the loss of taking one outcome for the other."""
    return np.asarray(first != second if first.dtype.kind == "i" else (first - second) ** 2)


def _loss_by_chance(outcome: Array) -> float:
    return float(
        1 - ((np.bincount(outcome) / len(outcome)) ** 2).sum() if outcome.dtype.kind == "i" else 2 * outcome.var()
    )


def _are_parted(parts: Array, first: Array, second: Array) -> bool:
    """Return whether the splits part these pairs of rows about as often as they part any two."""
    return bool(np.mean(parts[first] != parts[second]) > _loss_by_chance(parts + 1) / 2)


def _one_of_each_group(target: Target, rows: Array) -> Array:
    return rows if target.groups is None else rows[np.sort(np.unique(target.groups[rows], return_index=True)[1])]


def _on_neighbours(data: Dataset, usable: Array, parts: Array, has_time: bool) -> Iterator[Finding]:
    """Ask how often a row's twin, the most similar row, is its neighbour in the table, and what that is worth."""
    starts = np.linspace(0, max(0, len(usable) - _BLOCK_ROWS), _N_BLOCKS).astype(int)
    places = np.unique(starts[:, None] + np.arange(min(_BLOCK_ROWS, len(usable))))
    rows, rng, width = _one_of_each_group(data.target, usable[places]), np.random.default_rng(0), _width(data.X)
    table, outcome = _as_numbers(data.X, rows, _spread(width, _DISTANCE_COLUMNS))[0], _outcome(data.target, rows)
    order = rng.permutation(len(rows))  # so that a tie goes to any row
    ranks = rankdata(table[order], axis=0).astype(np.float32)
    ranks = np.nan_to_num((ranks - ranks.mean(axis=0)) / ranks.std(axis=0))
    rows, outcome, queries = rows[order], outcome[order], np.arange(min(len(rows), _N_QUERIES))
    distances = ((ranks**2).sum(axis=1) - 2 * ranks[queries] @ ranks.T).round(3)
    distances[queries, queries] = np.inf
    twins, positions = distances.argmin(axis=1), usable.searchsorted(rows)

    def measure(positions: Array, window: int) -> Array:
        is_near = np.abs(positions[queries, None] - positions) <= window
        far_twins = np.where(is_near, np.inf, distances).argmin(axis=1)
        near_loss, far_loss = (_losses(outcome[queries], outcome[one]).mean() for one in (twins, far_twins))
        return np.array([np.mean(far_twins != twins), (far_loss - near_loss) / _loss_by_chance(outcome)])

    # Chance is a shuffle within classes, or tenths of the target, so that a table sorted by y is no finding.
    strata = outcome if outcome.dtype.kind == "i" else outcome * 10 // (len(rows) + 1)
    shuffled = np.empty_like(positions)
    shuffled[np.argsort(strata, kind="stable")] = positions[np.lexsort((rng.random(len(rows)), strata))]
    for window in _WINDOWS if len(rows) >= 10 * _WINDOWS[1] else [max(5, min(_WINDOWS[0], len(rows) // 20))]:
        is_near = np.abs(positions[queries] - positions[twins]) <= window
        if is_near.mean() > _LEAST_NEAR and _are_parted(parts, rows[queries][is_near], rows[twins][is_near]):
            near, gain = measure(positions, window) - measure(shuffled, window)
            if near > _LEAST_NEAR and gain > _LEAST_GAIN:
                yield Finding(
                    "dependent_rows",
                    f"Neighbouring rows give away each other's target: for {is_near.mean():.0%} of the rows, the most "
                    f"similar one lies within {window} rows of it. If a subject has several rows, the scores are too "
                    f"high: pass groups=subject.{' If the rows follow each other in time, pass time=.' * has_time}",
                )
                return


def _width(X: Any) -> int:
    return n_columns(X) or len(X[0])


def _spread(n: int, most: int) -> Array:
    return np.unique(np.linspace(0, n - 1, min(n, most)).astype(int))


def _on_columns(data: Dataset, usable: Array, parts: Array | None, has_time: bool) -> Iterator[Finding]:
    """Look at all columns on a few rows, then at the suspects on many. Ids are looked for if there are ``parts``."""
    target, rng = data.target, np.random.default_rng(0)
    rows = _one_of_each_group(target, rng.choice(usable, min(len(usable), 10 * _SECOND_ROWS), replace=False))
    if (
        outcome := _outcome(target, rows)
    ).dtype.kind == "i":  # the classes take turns, so a rare one is among the first
        rows = rows[np.argsort(rankdata(outcome, "ordinal") - rankdata(outcome, "min"), kind="stable")]
    rows, columns = rows[:_SECOND_ROWS], _spread(_width(data.X), _MOST_COLUMNS)
    outcome = _outcome(target, rows)
    if len(rows) < _LEAST_ROWS or not _varies(outcome):
        return
    if len(columns) > 2 * _N_SUSPECTS:
        first = _as_numbers(data.X, rows[:_FIRST_ROWS], columns)[0].T.copy()
        by_column = outcome[np.argsort(first, axis=1)]
        losses = _losses(by_column[:, 1:], by_column[:, :-1]).sum(axis=1)
        are_whole = np.flatnonzero((first == first.round()).all(axis=1))
        n_distinct = np.count_nonzero(np.diff(np.sort(first[are_whole])), axis=1)
        columns = columns[
            np.union1d(np.argsort(losses)[:_N_SUSPECTS], are_whole[np.argsort(-n_distinct)[:_N_SUSPECTS]])
        ]
    (table, is_text), names = _as_numbers(data.X, rows, columns), list(getattr(data.X, "columns", ()))
    found: dict[Finding, list[str]] = defaultdict(list)
    for number, values, has_text in zip(columns.tolist(), table.T, is_text, strict=True):
        order, name = np.argsort(values, kind="stable"), repr(names[number] if names else number)
        column = _Sorted(values[order], has_text, rows[order], outcome[order])
        if parts is not None and _names_subjects(column, parts):
            found[_IDS].append(name)
        if _counts_rows(column, target):
            found[_COUNTER].append(name)
        elif _gives_away(column, target):
            found[_GIVEAWAY].append(name)
    for (code, message), own in found.items():
        others = f" The same holds for {', '.join(own[1:4])}{' and more' * (len(own) > 4)}." * (len(own) > 1)
        yield Finding(code, message.format(own[0], time=" If it is the time, pass it as time=." * has_time) + others)


_IDS = Finding(
    "dependent_rows",
    "Rows with the same value in column {} share their target. If they are one subject's, the scores are too high: "
    "pass the subjects as groups=, and drop any column of ids from X.",
)
_COUNTER = Finding(
    "telltale_column",
    "Column {} counts the rows and predicts the target, which new rows will not follow. Drop it from X.{time}",
)
_GIVEAWAY = Finding(
    "telltale_column",
    "Column {} alone gives the target away. Unless it is known before the target is, drop it from X.",
)


class _Sorted(NamedTuple):
    """A sample of rows, sorted by one column."""

    values: Array
    is_text: bool
    rows: Array
    outcome: Array

    @property
    def is_tied(self) -> Array:
        """Whether each row has the value of the next."""
        return np.asarray(np.diff(self.values) == 0)

    @property
    def is_whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    @property
    def losses(self) -> Array:
        return _losses(self.outcome[1:], self.outcome[:-1])

    def unexplained(self) -> float:
        """Return 0 if the rows' order is as good as one by the outcome, and about 1 if it tells nothing."""
        in_order = np.sort(self.outcome)
        least = _losses(in_order[1:], in_order[:-1]).mean()
        return float((self.losses.mean() - least) / (_loss_by_chance(self.outcome) - least))

    def unexplained_in_ties(self) -> float:
        """Return the same among rows of one value, with each value counting alike; NaN if those hardly vary."""
        tied = self.outcome[1:][self.is_tied]
        if not _varies(tied):
            return np.nan
        _, codes, sizes = np.unique(self.values[1:][self.is_tied], return_inverse=True, return_counts=True)
        return float(np.average(self.losses[self.is_tied], weights=1 / sizes[codes]) / _loss_by_chance(tied))


def _varies(outcome: Array) -> bool:
    return bool(len(outcome) - np.unique(outcome, return_counts=True)[1].max(initial=0) >= _LEAST_CASES)


def _counts_rows(column: _Sorted, target: Target) -> bool:
    """Return whether a column numbers the rows, or the groups, and predicts the target."""
    if column.is_tied.any() or target.periods is not None:
        return False
    n_units = len(target.y) if target.groups is None else target.groups.max() + 1
    slopes = np.diff(column.values) / np.diff(column.rows)
    follows_rows = not np.ptp(np.sign(slopes)) and (column.is_whole or np.allclose(slopes, slopes[0]))
    is_dense = column.is_whole and not column.is_text and np.ptp(column.values) < 2 * n_units
    return bool((follows_rows or is_dense) and column.unexplained() < 1 - max(0.1, 4 / np.sqrt(len(column.rows))))


def _names_subjects(column: _Sorted, parts: Array) -> bool:
    """Return whether many values of a column each have several rows that share their target, and lie in two parts."""
    is_tied = column.is_tied
    if len(np.unique(column.values[1:][is_tied])) < _LEAST_CASES * (1 if column.is_text else 1.5):
        return False
    within, between = column.unexplained_in_ties(), column.losses[~is_tied].mean() / _loss_by_chance(column.outcome)
    # In a measurement, the next value tells about as much as the same one. So it does in ids that are sorted by class.
    is_id = between > within + 0.5 or (column.is_whole and within == 0)
    return bool(within < 0.25 and is_id) and _are_parted(parts, column.rows[1:][is_tied], column.rows[:-1][is_tied])


def _gives_away(column: _Sorted, target: Target) -> bool:
    # In time order, the target's own last value may come close.
    limit = 0.0 if target.periods is not None else 0.02 if column.outcome.dtype.kind == "i" else 0.002
    return bool(
        column.unexplained() <= limit or (column.is_tied.mean() > 0.9 and column.unexplained_in_ties() <= limit)
    )


def _as_table(X: Any) -> Any:
    if is_sparse(X):
        return X.tocsr()
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple | np.ndarray | int | float):
        table = np.array(X, dtype=object)
        return table if table.size and isinstance(table.flat[0], str) else with_natural_dtype(table)
    return X
