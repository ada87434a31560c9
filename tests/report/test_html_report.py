import os
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from results.test_base import MAKERS

import sklearn_evalplus as ev

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_evalplus.exceptions.ReliabilityWarning")
HOSTILE = '</title><script>alert("x")</script>&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources, self.links, self.ids = [], "", [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href") and value[0] != "#"]
        self.links += [value[1:] for name, value in attrs if name == "href" and value[0] == "#"]
        self.ids += [value for name, value in attrs if name == "id"]

    def handle_data(self, data):
        self.text += data


def test_every_result_has_its_verdict_first_and_its_methods_last(tmp_path):
    results = [make() for make in MAKERS.values()]
    plt.close("all")
    ev.write_report(tmp_path / "report.html", *results)
    page, position = Page(tmp_path / "report.html"), 0
    for result in results:
        for text in (result._verdict(), *(note.message for note in result.notes), *result.methods_text().split("\n\n")):
            position = page.text.index(text, position)
    assert page.text.rindex(f"sklearn_evalplus {ev.__version__}") > position
    assert len(page.sources) > 10
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert not plt.get_fignums()
    assert (page.links, len(set(page.links))) == (page.ids, len(results))


def test_text_stays_text_and_rows_stay_out(tmp_path):
    y, names = np.random.default_rng(0).normal(size=60), [f"secret{i}" for i in range(60)]
    evaluation = ev.evaluate_predictions(y, y + np.sin(9 * y), row=names, groups=names, name=HOSTILE)
    ev.write_report(tmp_path / "report.html", evaluation, evaluation.subgroups([HOSTILE, "b"] * 30), title=HOSTILE)
    page = Page(tmp_path / "report.html")
    assert ("script" in page.tags, "secret" in page.text, "img" in page.tags) == (False, False, True)
    assert page.text.count(HOSTILE) > 4


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="Cannot write the report"):
        ev.write_report(tmp_path / "report.html", ev.evaluate_scores([0, 1]))
    with pytest.raises(TypeError, match="one or more results"):
        ev.write_report(tmp_path / "report.html", {"a": 1})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_without_matplotlib_it_says_how_to_get_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    ev.write_report(tmp_path / "report.html", MAKERS["Comparison"]())
    page = Page(tmp_path / "report.html")
    assert ("img" in page.tags, "table" in page.tags, "pip install matplotlib" in page.text) == (False, True, True)
