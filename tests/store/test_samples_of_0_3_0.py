"""What release 0.3.0 saved and pickled, under the oldest supported libraries, with the first row of each table."""

import json
import pickle
from pathlib import Path

import pytest

from sklearn_evalplus import load_result

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "objects-0.3.0.json").read_text())


@pytest.mark.filterwarnings("ignore:numpy.core")
@pytest.mark.parametrize("name", EXPECTED)
def test_the_files_and_pickles_open_whole(name):
    pickled = pickle.loads((SAMPLES / "objects-0.3.0.pickle").read_bytes())
    for result in (load_result(SAMPLES / f"{name}-v3.zip"), pickled[name]):
        assert result.to_frame()[list(EXPECTED[name])].iloc[0].to_dict() == pytest.approx(EXPECTED[name], abs=1e-6)
        assert str(result)
        assert result.methods_text()
