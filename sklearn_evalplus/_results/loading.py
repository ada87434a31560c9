"""Reading a saved result."""

import math
from os import PathLike
from typing import Any

from .._store.archive import damaged, read_archive
from .._store.upgrades import upgraded
from .._validation import check_count
from .across_datasets import DatasetComparison
from .comparison import Comparison
from .evaluation import Evaluation

_KINDS: dict[str, Any] = {"evaluation": Evaluation, "comparison": Comparison, "across_datasets": DatasetComparison}


def load_result(path: str | PathLike[str], *, max_bytes: int = 2**30) -> Any:
    """Read a result that ``save`` wrote, in this or any earlier release. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.
    max_bytes : int, default=2**30
        The largest unpacked size to accept.

    Returns
    -------
    Evaluation, Comparison, or the result of :func:`compare_across_datasets`
        Estimators and functions among the parameters come back as their descriptions.

    Raises
    ------
    sklearn_evalplus.exceptions.StorageError
        If the file is truncated, foreign, too large, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_evalplus import compare_across_datasets, load_result
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     compare_across_datasets({"a": [0.9, 0.8], "b": [0.7, 0.6]}).save(f"{folder}/ranks.zip")
    ...     load_result(f"{folder}/ranks.zip").mean_ranks
    {'a': 1.0, 'b': 2.0}
    """
    check_count("max_bytes", max_bytes, 1, math.inf)
    document = read_archive(path, max_bytes)
    try:
        return _KINDS[document["kind"]]._from_document(upgraded(document))
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error
