"""What the results that can be saved share."""

from abc import abstractmethod
from os import PathLike
from typing import Any, ClassVar

from .._format.document import Reportable
from .._store.archive import write_archive


class Saveable(Reportable):
    """A result that can be written as a document of the saved format."""

    _kind: ClassVar[str]

    @abstractmethod
    def _document(self) -> dict[str, Any]: ...

    def save(self, path: str | PathLike[str]) -> None:
        """Write this result to one file, for :func:`load_result`. It holds no pickle, and no fitted model.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an earlier file of that name is left as it was.
        """
        write_archive({"kind": self._kind, **self._document()}, path)
