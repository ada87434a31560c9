"""What every result can do: print, tabulate, describe its methods, and be saved."""

import enum
import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._data.arrays import PickledByFields
from .._inference.pairs import PairResult
from .._io.archive import damaged, decode_value, encode_value, read_archive, write_archive
from .._io.upgrades import upgraded
from .._report.format import (
    LATEX_SEPARATOR,
    PARAGRAPH,
    WIDTH,
    Block,
    TextTable,
    escape_latex,
    escape_markdown,
    one_line,
)
from .._scoring.predictions import Note
from .._validation import check_count, import_extra
from ..stats._types import Interval

_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Interval, Note, PairResult)}


class Result(PickledByFields, ABC):
    """The base of every result. Print one for a summary.

    Attributes
    ----------
    notes : tuple of Note
        What a careful reviewer would point out, each with a ``code`` and a ``message``.
    """

    # A subclass is a frozen dataclass with ``notes``. Its fields are what is saved, so they must keep their names.
    _kinds: ClassVar[dict[str, type["Result"]]] = {}
    _kind: ClassVar[str]  # its name in a saved file

    if TYPE_CHECKING:

        @property
        def notes(self) -> tuple[Note, ...]: ...

    def __init_subclass__(cls, kind: str = "") -> None:
        cls._kind = kind
        if kind:
            Result._kinds[kind] = cls

    @abstractmethod
    def _summary(self) -> list[Block]:
        """Return the paragraphs and tables that are printed above the notes."""

    @abstractmethod
    def _frame(self) -> Any:
        """Return the table as a dict of columns, or as a list of rows."""

    @abstractmethod
    def _methods(self) -> Iterable[str]:
        """Return the sentences of the methods text, with ``PARAGRAPH`` where a new one starts."""

    def _verdict(self) -> str:
        """Return the finding in one sentence, which leads a report."""
        return str(self._summary()[0])

    def _blocks(self) -> list[Block]:
        return [*self._summary(), *(f"Note: {note.message}" for note in self.notes)]

    def to_frame(self) -> Any:
        """Return the result's numbers as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        return import_extra("pandas", "pandas").DataFrame(self._frame(), copy=True)

    def methods_text(self) -> str:
        """Return the text for a paper's methods section: what was run, and how intervals and tests were computed.

        Returns
        -------
        str
            Plain text, with an empty line between paragraphs.
        """
        paragraphs = " ".join(filter(None, self._methods())).split(PARAGRAPH)
        return PARAGRAPH.join(filter(None, map(str.strip, paragraphs)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._verdict()}>"

    def __str__(self) -> str:
        lines: list[str] = []
        for block in self._blocks():
            if isinstance(block, TextTable):
                lines += ["", block.to_text()]
            else:
                lines += textwrap.wrap(one_line(block), WIDTH, subsequent_indent="  ", break_on_hyphens=False) or [""]
        return "\n".join(lines)

    def to_markdown(self) -> str:
        """Return the summary as Markdown, with names and labels escaped.

        Returns
        -------
        str
            Paragraphs and pipe tables.
        """
        blocks = [b.to_markdown() if isinstance(b, TextTable) else escape_markdown(b) for b in self._blocks() if b]
        return "\n\n".join(blocks) + "\n"

    def to_latex(self) -> str:
        """Return the summary as LaTeX paragraphs and ``tabular`` environments. It needs no package.

        Returns
        -------
        str
            Text to put in the body of a document.
        """
        blocks = [b.to_latex() if isinstance(b, TextTable) else escape_latex(b) for b in self._blocks() if b]
        return f"\\noindent\n{LATEX_SEPARATOR.join(blocks)}\n"

    def _repr_html_(self) -> str:
        paragraph = '<p style="margin:0.3em 0;max-width:60em">{}</p>'
        blocks = [
            b.to_html() if isinstance(b, TextTable) else paragraph.format(html.escape(b)) for b in self._blocks() if b
        ]
        return f"<div>{''.join(blocks)}</div>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write this result to one file, for :func:`load_result`. It holds no pickle, and no fitted model.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an earlier file of that name is left as it was.
        """
        write_archive({"kind": self._kind, **self._document()}, path)

    def _document(self: Any) -> dict[str, Any]:
        return {field.name.lstrip("_"): encode_value(getattr(self, field.name), _encoded) for field in fields(self)}

    @classmethod
    def _from_document(cls: Any, document: Mapping[str, Any]) -> Any:
        return cls(*(decode_value(document[field.name.lstrip("_")], _READERS) for field in fields(cls)))


def result_of(document: Mapping[str, Any]) -> Any:
    return Result._kinds[document["kind"]]._from_document(document)


def _encoded(value: Any) -> Any:
    """Return the saved form of an array, a result or a record, and None for any other value."""
    if isinstance(value, Result):
        return {"result": [{"kind": value._kind, **value._document()}]}
    if is_dataclass(value) and type(value).__name__ in _RECORDS:
        return {"record": [type(value).__name__, encode_value(vars(value))]}
    if isinstance(value, enum.Enum):  # a label, which then prints as it did
        return str(value)
    return value if isinstance(value, np.ndarray) else None


_READERS = {"result": result_of, "record": lambda name, values: _RECORDS[name](**decode_value(values))}


def load_result(path: str | PathLike[str], *, max_bytes: int = 2**30) -> Any:
    """Read a result that ``save`` wrote, in this or any earlier release. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.
    max_bytes : int, default=2**30
        The largest unpacked size to accept.

    Returns
    -------
    Result
        Of the class that was saved. Estimators and functions among the parameters come back as their descriptions.

    Raises
    ------
    sklearn_evalplus.exceptions.StorageError
        If the file is truncated, foreign, too large, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_evalplus import compare_across_datasets, load_result
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     compare_across_datasets({"a": [0.9, 0.8], "b": [0.7, 0.6]}).save(f"{folder}/ranks.zip")
    ...     load_result(f"{folder}/ranks.zip").mean_ranks
    {'a': 1.0, 'b': 2.0}
    """
    check_count("max_bytes", max_bytes, 1, math.inf)
    document = read_archive(path, max_bytes)
    try:
        return result_of(upgraded(document))
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error
