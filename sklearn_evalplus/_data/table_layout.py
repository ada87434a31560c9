"""The lines of a user's table, sorted into rows, folds, and repeats or seeds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, codes_by_appearance, first_conflict, first_true, sorted_codes

_MOST_CELLS = 2e9  # folds times rows, since each fold keeps a mask of its training rows
_MOST_SEEDS = 1000


class Folds(NamedTuple):
    """The lines of the table, sorted into rows and folds."""

    row_names: Array | None
    rows: Array  # of each line
    lines: list[Array]  # of each fold, in the order of their rows
    repeat_sizes: tuple[int, ...]  # empty unless every repeat divides the same rows
    seeds: tuple[Any, ...]  # empty unless there are several


def read_folds(columns: Mapping[str, Array]) -> Folds:
    n, run = len(next(iter(columns.values()))), "seed" if "seed" in columns else "repeat"
    if "repeat" in columns and not columns.keys() >= {"row", "fold"}:
        raise ValueError("repeat needs fold, and row to say which predictions are of the same row. Pass both.")
    if "seed" in columns and "row" not in columns:
        raise ValueError("seed needs row, to say which lines are of the same row or item. Pass both.")
    if columns.keys() >= {"seed", "repeat"}:
        raise ValueError("seed is for training runs on the same folds, and repeat for other folds. Pass one of them.")
    row_names, rows = sorted_codes(columns["row"]) if "row" in columns else (None, np.arange(n))
    (names, repeats), (_, folds) = (
        sorted_codes(columns[name]) if name in columns else (np.zeros(1), np.zeros(n, np.intp))
        for name in (run, "fold")
    )
    if line := first_conflict(repeats * n + rows, np.arange(n)):
        raise ValueError(
            f"row has {columns['row'][line[0]]} twice {'for one seed' if run == 'seed' else 'in one repeat'}, at rows "
            f"{line[0]} and {line[1]}, counting from 0. Drop the copy; or pass seed= for several training runs"
            f"{', repeat= for repeated folds' * ('y_true' in columns)}, and groups= in place of row= for several "
            "answers of one model to one item."
        )
    if run == "seed":
        _check_seeds(columns, names, repeats, rows)
    if "groups" in columns and (line := first_conflict(repeats * n + codes_by_appearance(columns["groups"]), folds)):
        raise ValueError(
            f"groups has {columns['groups'][line[0]]} in two folds, at rows {line[0]} and {line[1]}, counting from 0. "
            "A model was then tested on a group that it had trained on. Cross-validate again with whole groups."
        )
    keys, parts = np.unique(repeats * n + folds, return_inverse=True)
    n_rows = int(rows.max()) + 1
    if len(keys) * n_rows > _MOST_CELLS:
        raise ValueError(
            f"fold has {len(keys):,} folds of {n_rows:,} rows; the limit for their product is {_MOST_CELLS:,.0f}."
        )
    lines = np.split(np.argsort(parts * n + rows), np.cumsum(np.bincount(parts))[:-1])
    sizes = np.bincount(keys // n)
    is_whole = np.bincount(repeats) == n_rows
    if len(keys) > (len(names) if run == "seed" else 1) and (is_whole & (sizes == 1)).any():
        raise ValueError(
            "fold has only one value in some repeat, which leaves no rows to train on. Pass each row's fold."
        )
    seeds = tuple(names.tolist()) if run == "seed" and len(names) > 1 else ()
    if seeds:  # in the order of their first rows, since each seed may have its own names for them
        by_seed = [
            sorted(lines[end - size : end], key=lambda own: rows[own[0]])
            for size, end in zip(sizes, sizes.cumsum(), strict=True)
        ]
        for name, own in zip(seeds, by_seed, strict=True):
            if len(own) != len(by_seed[0]) or not all(
                np.array_equal(rows[a], rows[b]) for a, b in zip(own, by_seed[0], strict=True)
            ):
                raise ValueError(
                    f"The seeds {seeds[0]!r} and {name!r} have different folds. If each run drew its own folds, pass "
                    "it as repeat=, not as seed=."
                )
        lines = [fold for own in by_seed for fold in own]
    return Folds(row_names, rows, lines, tuple(sizes.tolist()) if is_whole.all() else (), seeds)


def _check_seeds(columns: Mapping[str, Array], names: Array, seeds: Array, rows: Array) -> None:
    if len(names) > _MOST_SEEDS:
        raise ValueError(f"seed has {len(names):,} values, and the limit is {_MOST_SEEDS:,}. It names training runs.")
    if (seed := first_true(np.bincount(seeds) <= rows.max())) is not None:
        line = int(np.argmin(np.isin(rows, rows[seeds == seed])))
        raise ValueError(
            f"seed {names.tolist()[seed]!r} lacks row {columns['row'][line]}, which another has at row {line}, "
            "counting from 0. Every seed needs every row: add the missing lines, or drop those rows for all."
        )
