"""Which modules belong to installed libraries, and the versions of those, as their distributions state them."""

import functools
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

if sys.version_info >= (3, 11):
    from importlib import metadata
else:  # 3.10's own module misses the packages of distributions that have no top_level.txt
    import importlib_metadata as metadata

_OWN = __name__.partition(".")[0]


def is_library(module: str | None) -> bool:
    if module is None or module not in sys.modules or module == "__main__":
        return False
    top = module.partition(".")[0]
    file = getattr(sys.modules[module], "__file__", None) or getattr(sys.modules.get(top), "__file__", None)
    return top in sys.stdlib_module_names if file is None else is_library_file(top, file)


def is_library_file(top: str, file: str) -> bool:
    """Return whether an installed distribution owns the file. Any other has no version to go by, and counts as the
    user's own.
    """
    path = Path(file)
    if top in sys.stdlib_module_names:
        return path.is_relative_to(Path(os.__file__).parent) or path.is_relative_to(sysconfig.get_path("platstdlib"))
    return top == _OWN or (bool({"site-packages", "dist-packages"} & {*path.parts}) and top in _installed().providers)


def version_of(module: str, ask_module: bool = True) -> str:
    """Return what identifies a module's version. The loaded module is asked too, since an upgrade does not change
    running code.
    """
    top = module.partition(".")[0]
    loaded = getattr(sys.modules.get(top), "__version__", "") if ask_module else ""
    return str(loaded) if top in sys.stdlib_module_names or top == _OWN else f"{loaded} {_installed().version_of(top)}"


class _Installed:
    """The distributions that are installed now."""

    def __init__(self) -> None:
        self.providers: Mapping[str, list[str]] = metadata.packages_distributions()
        self.version_of = functools.cache(self._version_of)

    def _version_of(self, top: str) -> str:
        """Return the versions of the distributions that provide this package, and of all that those require."""
        names, versions = list(self.providers.get(top, [])), {}
        for name in names:  # it grows
            for found in metadata.distributions(name=name) if name.lower() not in versions else ():
                files = [line for line in (found.read_text("RECORD") or "").splitlines() if line.startswith(top)]
                versions[name.lower()] = found.version, hashlib.sha256("".join(files).encode()).hexdigest()
                names += [re.split(r"[^\w.-]", line)[0] for line in found.requires or [] if "extra" not in line]
                break
        return repr(sorted(versions.items()))


def _installed() -> _Installed:
    return _installed_in(
        tuple(
            (folder, os.stat(folder).st_mtime_ns)
            for folder in sys.path
            if "-packages" in folder and os.path.isdir(folder)
        )
    )


@functools.lru_cache(maxsize=1)
def _installed_in(folders: tuple[tuple[str, int], ...]) -> _Installed:
    """Return the installed distributions. That takes a while, so it is cached until one of their folders changes."""
    return _Installed()
