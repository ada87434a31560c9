"""The private names under which release 0.1.0 pickled its objects."""

import importlib
import sys

# Old module -> the module that now has its classes.
_MOVED = {
    "_nested": "_api.nested",
    "_resampling": "_api",
    "_resampling.bootstrap": "_api.bootstrap",
    "_resampling.ensemble": "_api.ensemble",
    "_resampling.stability": "_api.stability",
    "_results.pairs": "_inference.pairs",
    "_results.record": "_store.predictions",
    "_results.scored": "_store.scores",
}


def register_old_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"{__package__}.{old}"] = importlib.import_module(f"{__package__}.{new}")
