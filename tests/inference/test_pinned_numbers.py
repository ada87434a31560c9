"""A published method gives the numbers that it gave in release 0.2.0."""

import json
from pathlib import Path

import numpy as np
import pinned
import pytest

EXPECTED = json.loads((Path(__file__).parents[1] / "samples" / "pinned-0.2.0.json").read_text())


@pytest.mark.parametrize("target", pinned.TARGETS)
@pytest.mark.parametrize("design", pinned.DESIGNS)
def test_named_methods_keep_their_numbers(design, target):
    found = pinned.numbers(design, target)
    for key, numbers in EXPECTED[f"{design}, {target}"].items():
        np.testing.assert_allclose(found[key], np.array(numbers, dtype=float), rtol=1e-5, atol=1e-9, err_msg=key)
