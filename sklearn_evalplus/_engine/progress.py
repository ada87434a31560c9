"""One progress bar for a whole run."""

import multiprocessing
import sys
import threading
import warnings
from typing import Any

_SECONDS_BEFORE_SHOWING = 2


def _is_watched() -> bool:
    if multiprocessing.parent_process() is not None or threading.current_thread() is not threading.main_thread():
        return False
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts candidates on training sets, whether fitted, served by a shortcut or read from a checkpoint."""

    def __init__(self, progress: bool | str) -> None:
        self._delay = _SECONDS_BEFORE_SHOWING if progress == "auto" else 0
        self._is_on = _is_watched() if progress == "auto" else bool(progress)
        self._bar: Any = None
        self._lock = threading.Lock()

    def expect(self, restored: int, to_come: int) -> None:
        if not self._is_on:
            return
        if self._bar is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "IProgress not found")  # it falls back to a text bar
                from tqdm.auto import tqdm
            # Shared work arrives in bursts, so only the mean rate gives a steady estimate.
            self._bar = tqdm(
                total=restored + to_come, initial=restored, unit="fit", delay=self._delay, smoothing=0, miniters=1
            )
        else:
            self._bar.total = self._bar.n + restored + to_come
            self._bar.initial += restored
            self.advance(restored)

    def advance(self, n_fits: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(n_fits)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
