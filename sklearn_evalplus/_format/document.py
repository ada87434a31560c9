"""A summary as a list of paragraphs and tables, and the forms that it can take."""

import html
import textwrap
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

from .tables import LATEX_SEPARATOR, TextTable, escape_latex, escape_markdown, one_line

Block: TypeAlias = str | TextTable
_TEXT_WIDTH = 110


class Reportable(ABC):
    """Gives a result its printed, Markdown, LaTeX and HTML forms, all from one summary."""

    @abstractmethod
    def _summary(self) -> list[Block]: ...

    def __str__(self) -> str:
        lines: list[str] = []
        for block in self._summary():
            if isinstance(block, TextTable):
                lines += ["", block.to_text()]
            else:
                lines += textwrap.wrap(
                    one_line(block), _TEXT_WIDTH, subsequent_indent="  ", break_on_hyphens=False
                ) or [""]
        return "\n".join(lines)

    def to_markdown(self) -> str:
        """Return the summary as Markdown, with names and labels escaped.

        Returns
        -------
        str
            Paragraphs and pipe tables.
        """
        blocks = [b.to_markdown() if isinstance(b, TextTable) else escape_markdown(b) for b in self._summary() if b]
        return "\n\n".join(blocks) + "\n"

    def to_latex(self) -> str:
        """Return the summary as LaTeX paragraphs and ``tabular`` environments. It needs no package.

        Returns
        -------
        str
            Text to put in the body of a document.
        """
        blocks = [b.to_latex() if isinstance(b, TextTable) else escape_latex(b) for b in self._summary() if b]
        return f"\\noindent\n{LATEX_SEPARATOR.join(blocks)}\n"

    def _repr_html_(self) -> str:
        paragraph = '<p style="margin:0.3em 0;max-width:60em">{}</p>'
        blocks = [
            b.to_html() if isinstance(b, TextTable) else paragraph.format(html.escape(b)) for b in self._summary() if b
        ]
        return f"<div>{''.join(blocks)}</div>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
