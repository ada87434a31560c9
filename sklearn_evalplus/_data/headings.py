"""Which class each column of probabilities or margins is of, going by its heading."""

import re
from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

import numpy as np

from .arrays import Array
from .names import as_text, positions_of

_PREFIX = r"(?i)^(p|pr|prob|proba|probability|decision|score|logit|\.?pred|y_proba|y_score)[_. ]"
_OF_A_CLASS = r"(?i)(p|pr|prob|proba|probability|decision|y_proba)[_. ]"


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
    labels, headings, in_order = (
        list(getattr(truth, "columns", ())),
        list(getattr(table, "columns", ())),
        np.arange(n_columns),
    )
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
    return "".join(
        letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    )
