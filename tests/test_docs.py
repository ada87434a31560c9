import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md"))]
DECIMAL = r"\d+\.\d+"


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


@pytest.mark.docs
@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, capsys):
    if "imblearn" in code_of(page):
        pytest.importorskip("imblearn")
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), str(page), "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert printed
    if page.name == "README.md":  # the numbers may move in their last digit with the libraries' versions
        (shown,) = re.findall(r"^```text\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
        assert re.sub(DECIMAL, "#", shown) == re.sub(DECIMAL, "#", printed)
        for ours, theirs in zip(re.findall(DECIMAL, shown), re.findall(DECIMAL, printed), strict=True):
            assert float(ours) == pytest.approx(float(theirs), abs=1.5 * 10 ** -len(ours.partition(".")[2]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
