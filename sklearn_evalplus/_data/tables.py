"""A user's table: its lines, sorted into rows, folds and repeats or seeds, and the class that each heading means."""

import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, codes_by_appearance, first_conflict, first_true, sorted_codes
from .names import as_text, positions_of

_MOST_CELLS = 2e9  # folds times rows, since each fold keeps a mask of its training rows
_MOST_SEEDS = 1000
_PREFIX = r"(?i)^(p|pr|prob|proba|probability|decision|score|logit|\.?pred|y_proba|y_score)[_. ]"
_OF_A_CLASS = r"(?i)(p|pr|prob|proba|probability|decision|y_proba)[_. ]"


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
    names, repeats = sorted_codes(columns[run]) if run in columns else (np.zeros(1), np.zeros(n, np.intp))
    folds = sorted_codes(columns["fold"])[1] if "fold" in columns else np.zeros(n, np.intp)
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
        lines.sort(key=lambda own: (repeats[own[0]], rows[own[0]]))
        first_of_fold = np.empty((len(seeds), n_rows), dtype=np.intp)
        for own in lines:
            first_of_fold[repeats[own[0]], rows[own]] = rows[own[0]]
        if (other := first_true(first_of_fold != first_of_fold[0])) is not None:
            raise ValueError(
                f"The seeds {seeds[0]!r} and {seeds[other]!r} have different folds. If each run drew its own folds, "
                "pass it as repeat=, not as seed=."
            )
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


def columns_of_classes(table: Any, name: str, classes: Array, is_declared: bool) -> Array:
    """Return the position of each class's column. ``is_declared`` is true if the user passed ``classes``."""
    headings, labels, in_order = list(getattr(table, "columns", ())), classes.tolist(), np.arange(len(classes))
    if not headings:
        return in_order
    by_name, is_numbered = _named_by(labels, headings), _are_numbered(headings)
    if by_name is not None and np.array_equal(by_name, in_order):
        return in_order
    if by_name is None or headings == in_order.tolist():  # pandas' default headings are no names
        is_text_order = all(map(_is_number, labels)) and labels != sorted(labels, key=float)  # as with "10" before "2"
        if is_declared or (is_numbered and by_name is None and not is_text_order):
            return in_order
        raise ValueError(
            f"The columns of {name} are named {headings}, which does not show their order among the classes {labels}. "
            "Pass classes= with the class of each column."
        )
    if is_declared:
        raise ValueError(f"The columns of {name} are named {headings}, but classes is {labels}. Reorder one.")
    return by_name


def columns_of_labels(table: Any, name: str, truth: Any, n_columns: int) -> Array:
    """Return the position of each of the truth's columns: by name, or in order if one side has no names."""
    labels, headings = list(getattr(truth, "columns", ())), list(getattr(table, "columns", ()))
    in_order = np.arange(n_columns)
    if not labels or not headings:
        return in_order
    for own in (labels, _without_common_ends(list(map(str, labels)))):
        if (found := _named_by(own, headings)) is None:
            continue
        if headings == in_order.tolist() != labels and (found != in_order).any():  # pandas' default, or names?
            break
        return found
    else:
        if _are_numbered(headings) or labels == in_order.tolist():
            return in_order
    raise ValueError(
        f"The columns of {name} are named {headings}, and those of y_true {labels}. Name them alike, or pass "
        f"{name}.to_numpy() if they are in the same order."
    )


def _named_by(labels: list[Any], headings: list[Any]) -> Array | None:
    """Return the position of the heading that names each label, or None unless all are named."""
    texts = list(map(str, headings))
    forms = (texts, [re.sub(_PREFIX, "", text) for text in texts], _without_common_ends(texts))
    return next((found for form in forms if (found := _match(labels, form)) is not None), None)


def _are_numbered(headings: list[Any]) -> bool:
    """Return whether headings only count the columns, as "V1" and "V2" do."""
    numbers = list(map(as_text, _without_common_ends(list(map(str, headings)))))
    return numbers in ([str(i + start) for i in range(len(numbers))] for start in (0, 1))


def class_of_column(column: Any, name: str, classes: Array, is_declared: bool) -> int:
    """Return the position, 0 or 1, of the class that a single column is of. Without a sign to the contrary it is 1."""
    given = next(iter(column.columns)) if hasattr(column, "columns") else getattr(column, "name", None)
    heading, (first, second) = str(given), classes.tolist()
    label = re.sub(_PREFIX, "", heading)
    if given is None or heading in ("", "0", "column_0") or _match([second], [label]) is not None:
        return 1
    # A number after another word, as in pred_0, may as well count folds or models.
    if _match([first], [label]) is not None and (not _is_number(first) or re.match(_OF_A_CLASS, heading)):
        if is_declared:
            raise ValueError(
                f"{name} is named {heading!r}, but one column is of the last of classes, {second!r}. Reorder classes."
            )
        return 0
    if not is_declared and _may_mean(heading, first, second):
        raise ValueError(
            f"{name} is named {heading!r}, which may mean class {first!r}. Pass classes=, with the class that the "
            "column is of in last place."
        )
    return 1


def _match(labels: list[Any], texts: list[str]) -> Array | None:
    for plain in (str, str.casefold, lambda text: re.sub(r"(?<=[^\W_])[\s_.-]+(?=[^\W\d_])", "", text.casefold())):
        with suppress(KeyError):
            if len({plain(str(label)) for label in labels}) == len(labels):
                return positions_of([plain(str(label)) for label in labels], list(map(plain, texts)))
    return None


def _without_common_ends(texts: list[str]) -> list[str]:
    """Strip what all the texts share at either end, as from "P(cat)" or "V1", but no part of a word or number."""
    start = _common_start(texts)
    end = _common_start([text[len(start) :][::-1] for text in texts])[::-1]
    are_numbers = all(text[len(start) :][:1].isdigit() for text in texts)
    start = re.sub(r"[\d.-]*$" if are_numbers else r"[^\W_]*$", "", start)
    end = re.sub(r"^[^\W_]*", "", end)
    return [text[len(start) : len(text) - len(end)] for text in texts]


def _is_number(label: Any) -> bool:
    return as_text(label).lstrip("-").isdigit()


def _may_mean(heading: str, label: Any, other: Any) -> bool:
    """Return whether a heading seems to speak of this class, rather than of the other or of none."""
    text, rest = as_text(label).lower(), re.sub(_PREFIX, "", heading).lower()
    if _is_number(label):
        return bool(re.search(rf"(?i)(^|\b(p|pr|prob[a-z]*|class|label|y)[_. (=]*){text}\)?$", rest.replace("_", " ")))
    if re.search(rf"(?<![a-z]){re.escape(text)}(?![a-z])", rest):
        return True
    return get_close_matches(rest, [text, as_text(other).lower()], n=1, cutoff=0.7) == [text]


def _common_start(texts: list[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in shared)
