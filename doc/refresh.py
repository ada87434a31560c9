"""Run the code of the manual, and write its output and figures into the pages: ``python doc/refresh.py [pages]``."""

import contextlib
import io
import os
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

DOC = Path(__file__).resolve().parent
PAGES = [DOC.parent / "README.md", *sorted(DOC.glob("*.md"))]
BLOCK = re.compile(r"^(```python\n(.*?)^```\n)(?:\n```text\n.*?^```\n)?", re.S | re.M)


def refreshed(page):
    """Return the page with what each block of code prints beneath it. Figures go to the current folder."""
    names = {"__name__": "__main__"}

    def run(block):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block[2], str(page), "exec"), names)
        return block[1] + (f"\n```text\n{printed.getvalue().rstrip()}\n```\n" if printed.getvalue() else "")

    return BLOCK.sub(run, page.read_text(encoding="utf-8"))


def figures_in(page):
    return re.findall(r"images/([\w-]+\.png)", page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            page.write_text(refreshed(page), encoding="utf-8")
            for study in sorted(DOC.glob("examples/*_study.py")) if page.name == "studies.md" else ():
                runpy.run_path(str(study))
            for figure in filter(os.path.exists, figures_in(page)):
                shutil.copy(figure, DOC / "images")
            os.chdir(DOC)
