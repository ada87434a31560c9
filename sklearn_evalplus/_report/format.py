"""Numbers, lists and tables of ready-made cells, rendered as text, Markdown, LaTeX or HTML."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import TypeAlias

WIDTH, _WIDEST_CELL, _GAP = 100, 40, "   "  # of printed text
PARAGRAPH = "\n\n"
LATEX_SEPARATOR = "\n\n\\medskip\n\\noindent\n"
# In characters: across an article, between columns, and the least to which a cell is wrapped.
_LATEX_LINE, _LATEX_GAP, _LATEX_CELL = 74, 3, 20
_SMALL_LINE, _SMALL_CELL = 90, 12
_LATEX_PAGE = 36  # lines
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
}


def format_estimate(estimate: float, low: float = math.nan, high: float = math.nan, signed: bool = False) -> str:
    if math.isnan(estimate):
        return "undefined"
    point, first, last = format_alike(estimate, low, high, signed)
    return point if math.isnan(low) else f"{point} [{first}, {last}]"


def format_alike(estimate: float, low: float, high: float, signed: bool = False) -> list[str]:
    """Return an estimate and its bounds to three decimals, or to as many as their size and width call for."""
    size = max((abs(value) for value in (estimate, low, high) if math.isfinite(value)), default=0.0)
    decimals = max(0, 3 - max(0, math.floor(math.log10(size)))) if size else 3
    finest = high - low if high > low else size
    if 0 < finest < math.inf:
        decimals = max(decimals, 1 - math.floor(math.log10(finest)))
    style = ("+" if signed else "") + (".3g" if decimals > 6 or size >= 1e7 else f".{decimals}f")
    return [format(value + 0.0, style) for value in (estimate, low, high)]


def format_pvalue(pvalue: float) -> str:
    if math.isnan(pvalue):
        return "undefined"
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


def format_level(confidence_level: float) -> str:
    return f"{100 * confidence_level:g}%"


def join_words(words: Iterable[object], most: int = 8) -> str:
    texts = [str(word) for word in words]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def p_equals(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {format_pvalue(pvalue)}"


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    escaped = re.sub(r"(^|(?<=[\[ ]))-(?=\d)", "$-$", escaped)
    # After a line break or a rule, LaTeX would read these as an argument.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def escape_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_|~$]|\](?=[(\[:]))", r"\\\1", one_line(text))
    # Or it would be a heading or a list.
    escaped = re.sub(r"^ *(\d*)([#+=-](?!\d)|(?<=\d)[.)](?!\d))", r"\1\\\2", escaped.lstrip())
    return html.escape(escaped, quote=False)


@dataclass(frozen=True)
class TextTable:
    """A header and rows of text."""

    header: list[str]
    rows: list[list[str]]

    def to_text(self, align_right: bool = False) -> str:
        """Return the table within ``WIDTH``: long cells are wrapped, and columns that do not fit follow beneath."""
        widths = [max(map(_width, column)) for column in zip(self.header, *self.rows, strict=True)]
        if sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
            widths = [min(width, _WIDEST_CELL) for width in widths]
        n_fitting = sum(end - len(_GAP) <= WIDTH for end in accumulate(width + len(_GAP) for width in widths))
        if n_fitting < len(widths):
            pieces = [*range(n_fitting)], [0, *range(n_fitting, len(widths))]
            return PARAGRAPH.join(self._with_columns(piece).to_text(align_right) for piece in pieces)
        lines = []
        for row in (self.header, *self.rows):
            for cells in zip_longest(*map(_wrap, row, widths), fillvalue=""):
                sizes = [width + len(cell) - _width(cell) for cell, width in zip(cells, widths, strict=True)]
                padded = map(str.rjust if align_right else str.ljust, cells[1:], sizes[1:])
                lines.append(_GAP.join([cells[0].ljust(sizes[0]), *padded]).rstrip())
        return "\n".join(lines)

    def to_markdown(self) -> str:
        lines = [[escape_markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        lines.insert(1, ["---"] * len(self.header))
        return "\n".join(f"| {' | '.join(row)} |" for row in lines)

    def to_latex(self) -> str:
        """Return a ``tabular``. To fit the page it stacks intervals, then takes small type, and only then is cut."""
        n = len(self.header)
        full = [max(map(_width, column)) for column in zip(self.header, *self.rows, strict=True)]
        widths, is_small = full, False
        if sum(full) + _LATEX_GAP * n > _LATEX_LINE:
            whole = [max(len(row[i]) for row in self.rows) for i in range(n)]
            stacked = [max(len(piece) for row in self.rows for piece in re.split(r" (?=\[)", row[i])) for i in range(n)]
            forms = [(whole, _LATEX_CELL, False), (stacked, _SMALL_CELL, False), (stacked, _SMALL_CELL, True)]
            for cells, least, is_small in forms:
                widths = [min(own, max(least, cell)) for own, cell in zip(full, cells, strict=True)]
                room = (_SMALL_LINE - n if is_small else _LATEX_LINE - _LATEX_GAP * n) - sum(widths[1:])
                if room >= min(full[0], least) or n <= 2:
                    break
            else:
                halves = range(1, (n + 2) // 2), range((n + 2) // 2, n)
                return LATEX_SEPARATOR.join(self._with_columns([0, *half]).to_latex() for half in halves)
            widths[0] = max(room, least)
        header, *rows = (list(map(_wrap, row, widths)) for row in (self.header, *self.rows))
        step = max(1, _LATEX_PAGE // max(len(cell) for row in (header, *rows) for cell in row))
        tables = (_tabular(header, rows[i : i + step]) for i in range(0, len(rows), step))
        return LATEX_SEPARATOR.join(
            f"{{\\footnotesize\\tabcolsep=2.5pt\n{one}}}" if is_small else one for one in tables
        )

    def _with_columns(self, positions: list[int]) -> "TextTable":
        header, *rows = ([row[i] for i in positions] for row in (self.header, *self.rows))
        return TextTable(header, rows)

    def to_html(self) -> str:
        def line(tag: str, cells: list[str], extra: str = "") -> str:
            style = f"text-align:left;padding:0.2em 1.2em 0.2em 0;{extra}"
            styles = [style + (";white-space:nowrap" if i and tag == "td" else "") for i in range(len(cells))]
            tagged = (f'<{tag} style="{s}">{html.escape(cell)}</{tag}>' for s, cell in zip(styles, cells, strict=True))
            return f"<tr>{''.join(tagged)}</tr>"

        # Colours are inherited, so the notebook's light or dark theme shows through.
        return (
            '<table style="color:inherit;border-collapse:collapse;margin:0.6em 0;font-variant-numeric:tabular-nums">'
            f"<thead>{line('th', self.header, 'border-bottom:1px solid')}</thead>"
            f"<tbody>{''.join(line('td', row) for row in self.rows)}</tbody></table>"
        )


Block: TypeAlias = str | TextTable  # of a summary: a paragraph or a table


def _wrap(text: str, width: int) -> list[str]:
    """Break a text into lines. A word that is too long breaks before a capital or after an underscore, if it can."""
    if _width(text) <= width:
        return [one_line(text)]
    too_long = rf"(?<!\S)(?=\S{{{width + 1}}})(\S{{1,{width}}})(?:(?<=_)|(?<=[a-z])(?=[A-Z]))"
    glued = re.sub(r"(?<=\d,) (?=[-+]?\d[^ ]*\])|(?<=%) (?=CI\])", "\0", one_line(text))  # an interval stays whole
    pieces, n_fitting = re.sub(too_long, r"\1\n", glued).split("\n"), width * len(text) // _width(text)
    lines = (line for piece in pieces for line in textwrap.wrap(piece, max(1, n_fitting), break_on_hyphens=False))
    return [line.replace("\0", " ") for line in lines]


def _width(text: str) -> int:
    """Return the columns that a text takes, of which East Asian characters take two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _tabular(header: list[list[str]], rows: list[list[list[str]]]) -> str:
    """Return one LaTeX ``tabular``, from cells that are each a list of lines."""

    def cell(lines: list[str], is_name: bool) -> str:
        text = r"\\".join(map(escape_latex, lines))
        side = "l" if is_name else "r"
        return text if len(lines) < 2 else rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"

    head, *body = (" & ".join(cell(lines, not i) for i, lines in enumerate(row)) + r" \\" for row in (header, *rows))
    begin = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
