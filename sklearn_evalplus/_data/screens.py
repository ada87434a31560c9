"""Leaks in the user's own table: copies of a row, rows of one subject, and a column that gives the target away."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from .._validation import import_extra, quietly
from .arrays import Array, Split, codes_by_appearance, is_sparse, n_columns, take_columns, take_rows, with_natural_dtype
from .targets import Dataset, Target

_N_BLOCKS, _BLOCK_ROWS, _N_QUERIES, _DISTANCE_COLUMNS = 3, 500, 400, 40
_WINDOWS = (25, 100)  # rows, within which two rows are neighbours in the table
_LEAST_NEAR, _LEAST_GAIN, _GAIN_BY_CHANCE = 0.25, 0.1, 3  # the last over the root of the number of rows
_NAME_OF_IDS = r"(?i:(\b|_)(id|subject|patient|participant|speaker)([_. ]?(id|no|nr|number))?'$)|[a-z]I[dD]'$"
_FIRST_ROWS, _SECOND_ROWS, _MOST_COLUMNS, _N_SUSPECTS = 64, 4000, 5000, 12
_LEAST_ROWS, _LEAST_CASES = 30, 10
_CELLS_AT_ONCE = 1 << 17
_PROBED_COLUMNS = 8
_MOST_SHUFFLED_COLUMNS = 50
_FEW_CONFLICTS = 0.5  # for each copied row, times the chance that two rows differ in their target
_TIMES_CHANCE = 4  # shuffled columns lose their correlation, and so tie less often than real ones
_MANY = 0.1  # of the distinct rows, or of those of one class
_LEAST_COPIED_ROWS, _LEAST_DISTINCT_ROWS = 3, 16
ARE_DISTINCT_CASES = "If equal rows are different cases, say so with groups=np.arange(len(y))."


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
    for number, split in enumerate(one for one in splits if one.train != one.test):  # as the .632 bootstrap has one
        parts[split.test.array()] = number
    usable = np.flatnonzero(target.is_labelled * (1 if data.sample_weight is None else data.sample_weight))
    may_be_dependent = data.groups is None and target.periods is None
    with suppress(TypeError, ValueError, IndexError), np.errstate(all="ignore"):
        if len(usable) >= _LEAST_ROWS and n_columns(_as_table(take_rows(data.X, usable[:1]))):
            findings += _on_columns(data, usable, parts if may_be_dependent else None, has_time)
            if may_be_dependent and all(one.code != "dependent_rows" for one in findings):
                findings += _on_neighbours(data, usable, parts, has_time)
    return findings


def _as_numbers(X: Any, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return some cells as numbers, and which columns held text. Text counts by its sorted order; NaN comes last."""
    is_array = isinstance(X, np.ndarray)
    cells = X[np.ix_(rows, columns)] if is_array else take_columns(_as_table(take_rows(X, rows)), columns)
    table, is_text = np.zeros((len(rows), len(columns))), np.zeros(len(columns), dtype=bool)
    with quietly():  # as of complex numbers
        try:
            table[:] = cells.toarray() if is_sparse(cells) else cells
        except (TypeError, ValueError, OverflowError):
            for i in range(len(columns)):
                column = np.asarray(cells.iloc[:, i] if hasattr(cells, "iloc") else cells[:, i])
                try:
                    table[:, i] = column
                except (TypeError, ValueError, OverflowError):
                    table[:, i], is_text[i] = np.unique(list(map(str, column)), return_inverse=True)[1], True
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
    is_of_classes = outcome.dtype.kind == "i"
    return float(1 - ((np.bincount(outcome) / len(outcome)) ** 2).sum() if is_of_classes else 2 * outcome.var())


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
            if near > _LEAST_NEAR and gain > max(_LEAST_GAIN, _GAIN_BY_CHANCE / np.sqrt(len(rows))):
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
    outcome = _outcome(target, rows)
    if outcome.dtype.kind == "i":  # the classes take turns, so a rare one is among the first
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
        most_distinct = are_whole[np.argsort(-n_distinct)[:_N_SUSPECTS]]
        columns = columns[np.union1d(np.argsort(losses)[:_N_SUSPECTS], most_distinct)]
    (table, is_text), names = _as_numbers(data.X, rows, columns), list(getattr(data.X, "columns", ()))
    found: dict[Finding, list[str]] = defaultdict(list)
    targets = np.sort(target.y) if target.is_numeric and target.y.ndim == 1 and not target.n_classes else np.empty(0)
    for number, values, has_text in zip(columns.tolist(), table.T, is_text, strict=True):
        order, name = np.argsort(values, kind="stable"), repr(names[number] if names else number)
        column = _Sorted(values[order], has_text, rows[order], outcome[order])
        if parts is not None and _names_subjects(column, name, parts):
            found[_IDS].append(name)
        elif parts is not None and has_time and _is_a_lag(column, target, targets):
            found[_LAGS].append(name)
        if _counts_rows(column, target):
            found[_COUNTER].append(name)
        elif _gives_away(column, target):
            found[_GIVEAWAY].append(name)
    for (code, message), own in found.items():
        others = f" The same holds for {', '.join(own[1:4])}{' and more' * (len(own) > 4)}." * (len(own) > 1)
        yield Finding(code, message.format(own[0], time=" If it is the time, pass it as time=." * has_time) + others)


_IDS = Finding(
    "dependent_rows",
    "Some rows look like one subject's: those with the same value in column {} share their target. If they are, the "
    "scores are too high: pass the subjects as groups=, and drop any column of ids from X.",
)
_LAGS = Finding(
    "dependent_rows",
    "Column {} holds other rows' targets, as a lag does. If the rows follow each other in time, models that train on "
    "the future look too good: pass time=.",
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
    follows_rows = not np.ptp(np.sign(slopes)) and (column.is_text or np.allclose(slopes, slopes[0]))
    is_dense = column.is_whole and not column.is_text and np.ptp(column.values) < 2 * n_units
    return bool((follows_rows or is_dense) and column.unexplained() < 1 - max(0.1, 4 / np.sqrt(len(column.rows))))


def _names_subjects(column: _Sorted, name: str, parts: Array) -> bool:
    """Return whether many values of a column each have several rows that share their target, and lie in two parts."""
    is_tied = column.is_tied
    if len(np.unique(column.values[1:][is_tied])) < _LEAST_CASES * (1 if column.is_text else 1.5):
        return False
    within, between = column.unexplained_in_ties(), column.losses[~is_tied].mean() / _loss_by_chance(column.outcome)
    # In a measurement, the next value tells about as much as the same one. So it does in ids that are sorted by class.
    is_id = between > within + 0.5 or (column.is_whole and within == 0)
    is_id = (within < 0.25 and is_id) or (within < 0.8 and re.search(_NAME_OF_IDS, name) is not None)
    return bool(is_id) and _are_parted(parts, column.rows[1:][is_tied], column.rows[:-1][is_tied])


def _is_a_lag(column: _Sorted, target: Target, in_order: Array) -> bool:
    """Return whether a column's values are nearly all targets of other rows, where those are too fine for chance."""
    if not len(in_order) or column.is_tied.mean() > 0.5:
        return False
    nearest = in_order[in_order.searchsorted(column.values).clip(max=len(in_order) - 1)]
    gaps = np.diff(in_order)
    is_fine = np.median(gaps) > 1.5 * gaps[gaps > 0].min()  # ranks are distinct too, but fill their grid
    return bool(is_fine and np.mean((nearest == column.values) & (target.y[column.rows] != column.values)) > 0.85)


def _gives_away(column: _Sorted, target: Target) -> bool:
    # In time order, the target's own last value may come close.
    limit = 0.0 if target.periods is not None else 0.02 if column.outcome.dtype.kind == "i" else 0.002
    is_category = column.is_tied.mean() > 0.9
    return bool(column.unexplained() <= limit or (is_category and column.unexplained_in_ties() <= limit))


def find_copies(X: Any, y: Array, strata: Array | None) -> Array | None:
    """Return a number for each row that only its copies share, or None if the data have few or no copies.

    A copy equals its row in features and target. Equal rows are no copies if the features are too coarse to tell cases
    apart: rows with the same features often differ in their target, or about as many would be equal by chance.
    ``strata`` number the classes. Each is looked at by itself, since upsampling copies only the rare one.
    """
    try:
        X = _as_table(X)
        probed = _spread(0 if is_sparse(X) else n_columns(X) or 0, _PROBED_COLUMNS)  # they mostly tell all rows apart
        if len(probed) and (np.diff(np.sort(_row_hashes(take_columns(X, probed)))) == 0).sum() < _LEAST_COPIED_ROWS:
            return None
        hashes = _row_hashes(X)
    except (TypeError, ValueError, OverflowError):  # rows that cannot be hashed
        return None
    distinct, features = np.unique(hashes, return_inverse=True)
    if not _LEAST_DISTINCT_ROWS <= len(distinct) <= len(y) - _LEAST_COPIED_ROWS:
        return None
    labels = _hash_numbers(y.reshape(len(y), -1) if y.dtype.kind in "biuf" else _codes_of_cells(y))
    strata = np.zeros(len(y), dtype=np.intp) if strata is None else strata
    _, firsts, copies, sizes = np.unique(_mix(hashes) + labels, True, True, True)
    has_conflict = np.bincount(features[firsts])[features[firsts]] > 1  # its features also come with another target
    _, label_codes, label_counts = np.unique(labels, return_inverse=True, return_counts=True)
    share_unlike = 1 - label_counts[label_codes[firsts]] / len(y)
    n_distinct, n_copied, n_conflicts, n_unlike = (
        np.bincount(strata[firsts], counts)
        for counts in (None, (sizes > 1) & ~has_conflict, has_conflict, share_unlike)
    )
    has_many = n_copied >= np.maximum(_MANY * n_distinct, _LEAST_COPIED_ROWS)
    has_many &= n_conflicts * n_distinct <= _FEW_CONFLICTS * n_copied * n_unlike
    if not has_many.any():
        return None
    width = n_columns(X) or 0
    if 0 < width <= _MOST_SHUFFLED_COLUMNS and not _has_a_fine_column(X, firsts[:_SECOND_ROWS]):
        has_many &= np.bincount(strata) - n_distinct >= _TIMES_CHANCE * _repeats_by_chance(X, labels, strata)
    return copies if has_many.any() else None


def _has_a_fine_column(X: Any, distinct_rows: Array) -> bool:
    """Return whether a column tells all these rows apart, with values on no grid, so that no tie is chance."""
    gaps = (np.diff(np.unique(column)) for column in _as_numbers(X, distinct_rows, np.arange(_width(X)))[0].T)
    return any(len(own) + 1 == len(distinct_rows) and own.min() < np.median(own) / 20 for own in gaps)


def unparted(copies: Array, splits: Sequence[Split], strata: Array | None) -> Array:
    """Refuse given splits that part many copies. Return the copies, without the few links that the splits cut."""
    strata = np.zeros(len(copies), dtype=np.intp) if strata is None else strata
    is_tested, is_parted = np.zeros((2, len(copies)), dtype=bool)
    for train, test in ((split.train.array(), split.test.array()) for split in splits):
        is_tested[test] = True
        is_parted[test[np.isin(copies[test], copies[train], kind="table")]] = True
    n_parted, n_tested = np.bincount(strata, is_parted), np.bincount(strata, is_tested)
    if (n_parted >= np.maximum(_MANY / 2 * n_tested, 2)).any():
        raise ValueError(
            f"cv puts copies of a row on both sides of a split, which would leak: {is_parted.sum()} test rows, the "
            f"first at position {is_parted.argmax()}, equal a training row in features and target. Drop the copies, "
            f"and upsample inside the pipeline; or pass an int as cv, which keeps them together. {ARE_DISTINCT_CASES}"
        )
    return np.where(np.isin(copies, copies[is_parted]), len(copies) + np.arange(len(copies)), copies)


def holds_rows_of(table: Any, data: Dataset) -> bool:
    """Return whether more rows of a table equal one of X than new rows would, as far as X's own repeats show."""
    try:  # a learner may have been given its rows in another container, or in single precision
        both = [
            one.astype(np.float32) if is_sparse(one) else np.asarray(one, dtype=np.float32) for one in (data.X, table)
        ]
        joined = sparse.vstack(list(map(sparse.csr_array, both))) if any(map(is_sparse, both)) else np.concatenate(both)
    except (TypeError, ValueError):
        joined = np.concatenate([np.asarray(one, dtype=object) for one in (data.X, table)])
    ours, theirs = np.split(_row_hashes(_as_table(joined)), [data.n])
    sizes = np.unique(ours, return_counts=True)[1]
    has_copies = find_copies(data.X, data.target.y, data.target.strata) is not None
    by_chance = 0 if has_copies else len(theirs) * sizes[sizes > 1].sum() / data.n
    return bool(np.isin(theirs, ours).sum() > by_chance + 3 * np.sqrt(by_chance))


def _as_table(X: Any) -> Any:
    """Return X in a container with columns, if it has a few, so that its own container makes no difference."""
    if is_sparse(X):
        return X.toarray() if X.shape[1] <= _MOST_SHUFFLED_COLUMNS else X.tocsr()
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple | np.ndarray | int | float):
        table = np.array(X, dtype=object)
        return table if table.size and isinstance(table.flat[0], str) else with_natural_dtype(table)
    return X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "biuf" else X


def _codes_of_cells(y: Array) -> Array:
    return codes_by_appearance(y.ravel()).reshape(len(y), -1)


def _repeats_by_chance(X: Any, labels: Array, strata: Array) -> Array:
    """Return, by stratum, how many rows repeat another once the target and each column are shuffled within it."""
    rng, in_order = np.random.default_rng(0), np.sort(strata)
    hashes = in_order.astype(np.uint64)
    for cells in (labels, *(_row_hashes(take_columns(X, np.array([column]))) for column in range(_width(X)))):
        # Sorted first, so that the order of the rows changes nothing.
        hashes = _mix(hashes + cells[np.lexsort((cells, strata))][np.lexsort((rng.random(len(strata)), in_order))])
    return np.bincount(strata) - np.bincount(in_order[np.unique(hashes, return_index=True)[1]])


def _row_hashes(X: Any) -> Array:
    if hasattr(X, "iloc"):
        return np.asarray(import_extra("pandas", "pandas").util.hash_pandas_object(X, index=False))
    if hasattr(X, "hash_rows"):
        return np.asarray(X.hash_rows())
    if is_sparse(X):
        sums = np.cumsum(_mix(_mix(X.data.astype(float).view(np.uint64)) + X.indices.astype(np.uint64)))
        return np.asarray(np.diff(np.append(np.uint64(0), sums)[X.indptr]))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return _hash_numbers(X.reshape(len(X), -1))
    return _mix(codes_by_appearance(np.fromiter(map(_hashable, X), dtype=object)).astype(np.uint64))


def _hashable(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | list | tuple | dict):
        return tuple(map(_hashable, cell.items() if isinstance(cell, dict) else cell))
    return cell if cell == cell else None  # each NaN has a hash of its own


def _mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29)))


def _hash_numbers(table: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**63, size=table.shape[1], dtype=np.uint64) | np.uint64(1)
    step = max(1, _CELLS_AT_ONCE // max(1, table.shape[1]))
    blocks = (np.array(table[start : start + step], dtype=float, order="C") for start in range(0, len(table), step))
    return np.concatenate([(_mix(block.view(np.uint64)) * factors).sum(axis=1) for block in blocks])
