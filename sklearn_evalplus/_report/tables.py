"""Tables of ready-made cells, rendered as text, Markdown, LaTeX or HTML."""

import html
import re
from dataclasses import dataclass

_LATEX_LINE = 68  # characters that fit across an article
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    escaped = re.sub(r"(^|(?<=[\[ ]))-(?=\d)", "$-$", escaped)
    # After a line break or a rule, LaTeX would read these as an argument.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def escape_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_|~$]|\](?=[(\[:]))", r"\\\1", one_line(text))
    return html.escape(escaped, quote=False)


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]

    def to_text(self, align_right: bool = False) -> str:
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "   ".join(
                cell.rjust(widths[i]) if align_right and i else cell.ljust(widths[i]) for i, cell in enumerate(row)
            ).rstrip()
            for row in lines
        )

    def to_markdown(self) -> str:
        lines = [[escape_markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        lines.insert(1, ["---"] * len(self.header))
        return "\n".join(f"| {' | '.join(row)} |" for row in lines)

    def to_latex(self) -> str:
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (self.header, *self.rows))
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        columns = "l" + "r" * (len(widths) - 1)
        if sum(widths) > _LATEX_LINE:  # cells must wrap to stay on the page
            shares = [min(width, 24 if i else 36) + 2 for i, width in enumerate(widths)]
            columns = "".join(rf"p{{\dimexpr {share / sum(shares):.3f}\linewidth-2.1\tabcolsep}}" for share in shares)
        return "\n".join(
            [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        )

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
