"""Public objects go by their public names, so that pickles of them depend on no private module."""

import sys


def publish(module: str) -> None:
    members = vars(sys.modules[module])
    for member in (members[name] for name in members["__all__"]):
        if getattr(member, "__module__", "").startswith(f"{module}._"):
            member.__module__ = module
