"""What release 0.3.0 saved and pickled, under the oldest supported libraries, with the first row of each table."""

import gzip
import json
import pickle
from pathlib import Path

import pytest
from released_objects import VALUES, X, shown

from sklearn_evalplus import load_result, write_report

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


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_pickle_opens_and_can_be_stored_again(tmp_path):
    objects = pickle.loads(gzip.decompress((SAMPLES / "everything-0.3.0.pickle.gz").read_bytes()))
    for name, expected in json.loads((SAMPLES / "everything-0.3.0.json").read_text()).items():
        copies = [objects[name], pickle.loads(pickle.dumps(objects[name]))]
        if hasattr(objects[name], "save"):
            objects[name].save(tmp_path / "again")
            copies.append(load_result(tmp_path / "again"))
            write_report(tmp_path / "report.html", copies[-1])
        for one in copies:
            assert leaves(shown(one)) == pytest.approx(leaves(expected), nan_ok=True), name
    assert "ranking_of_labels" in {note.code for note in objects["hard labels"].notes}
    assert objects["pieces"][0]["y_true"].shape == (60, 2)
    assert objects["regression"].score(X, VALUES) > 0.5
