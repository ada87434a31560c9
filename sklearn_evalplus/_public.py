"""Public objects go by their public names, so that pickles of them depend on no private module."""

import sys
from collections.abc import Sequence


def publish(module: str, but: Sequence[str] = ()) -> None:
    """Make this module the home of each name in its ``__all__`` that is still at home in a private module."""
    members = vars(sys.modules[module])
    for name in members["__all__"]:
        home = getattr(members[name], "__module__", "")
        if home.startswith(f"{__package__}.") and "._" in home and name not in but:
            members[name].__module__ = module
