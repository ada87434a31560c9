"""What release 0.4.0 saved, under the oldest supported libraries."""

from pathlib import Path

import pytest

from sklearn_evalplus import load_result


def test_a_comparison_in_time_order_opens_whole():
    comparison = load_result(Path(__file__).parents[1] / "samples" / "comparison-v4.zip")
    assert comparison.pairs[0].pvalue == pytest.approx(0.38747083899235074)
    assert comparison.evaluations["a"].score() == pytest.approx(-0.9438023709999427)
    assert "tested from 2024-01-11 to 2024-02-09 (30 periods, gap 1)" in " ".join(str(comparison).split())
