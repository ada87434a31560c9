"""What the benchmarks share."""

import csv
import math
import os
import platform
import signal
import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import sklearn

import sklearn_evalplus

PACKAGE = str(Path(sklearn_evalplus.__file__).parent)
LIBRARIES = tuple(f"{os.sep}{name}{os.sep}" for name in ("sklearn", "xgboost", "lightgbm", "imblearn"))
BOOKKEEPING = {"clone", "get_params", "set_params", "get_tags", "config_context", "_safe_indexing", "get_scorer"}


def timed(
    function: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """The least time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def peak_megabytes(function: Callable[[], Any]) -> float:
    """What the call allocates at its peak, beyond X itself."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_row(cells: Iterable[object], is_header: bool = False) -> None:
    cells = [str(cell) for cell in cells]
    print(f"| {' | '.join(cells)} |" + ("\n|" + "---|" * len(cells) if is_header else ""), flush=True)


def write_table(lines: Iterable[dict[str, object]], path: str | None) -> None:
    """Write a CSV file, or without a path print it."""
    lines = list(lines)
    with open(path, "w", newline="") if path else nullcontext(sys.stdout) as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for line in lines for name in line), lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def rate(events: Sequence[bool]) -> str:
    return f"{100 * sum(events) / len(events):.1f}"


def is_too_often(errors: Sequence[bool], nominal: float) -> bool:
    """Beyond two Monte-Carlo standard errors of the nominal rate."""
    return sum(errors) / len(errors) > nominal + 2 * math.sqrt(nominal * (1 - nominal) / len(errors))


def print_machine() -> None:
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, scikit-learn {sklearn.__version__}\n")


def time_shares(function: Callable[[], Any]) -> dict[str, float]:
    """Sample the stack: the shares of time in estimators' calls, in shortcuts' arithmetic, and in all the rest."""
    spent: Counter[str] = Counter()
    last = time.perf_counter()

    def sample(number: int, frame: Any) -> None:
        nonlocal last
        called = None
        while frame is not None and not frame.f_code.co_filename.startswith(PACKAGE):
            called, frame = frame.f_code, frame.f_back
        file = "" if frame is None else frame.f_code.co_filename
        calls_sklearn = called is not None and any(name in called.co_filename for name in LIBRARIES)
        if calls_sklearn and ("_engine" in file or "_responses" in file) and called.co_name not in BOOKKEEPING:
            kind = "estimators"
        else:
            kind = "shortcuts" if "shortcuts" in file else "overhead"
        now = time.perf_counter()
        spent[kind] += now - last
        last = now

    previous = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return {kind: spent[kind] / spent.total() for kind in ("estimators", "shortcuts", "overhead")}


def seeded(name, seed):
    return np.random.default_rng([seed, *name.encode()])
