"""How much the outer models rely on each feature, and how often they selected it."""

from dataclasses import dataclass
from typing import Any

from .._data import Table
from .._format.document import Block, Reportable
from .._report.importance import ImportanceSetting, importance_methods, importance_summary
from .._store.predictions import Note
from .._validation import import_extra


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceResult(Reportable):
    """What :func:`feature_importance` returns. Print it for a summary.

    ``stability`` is Nogueira's index of the columns that the splits selected: 1 if all chose the same, and about 0 if
    they chose at random. It is NaN if nothing selects, or with one split.
    """

    _table: Table
    stability: float
    notes: tuple[Note, ...]
    _setting: ImportanceSetting

    @property
    def table(self) -> Table:
        """Columns: ``feature``, ``importance``, ``std`` and, if the model selects, ``selected``. In the order of X."""
        return dict(self._table)

    def to_frame(self) -> Any:
        """Return a pandas table of :attr:`table`.

        Returns
        -------
        pandas.DataFrame
            A new table. It needs the ``pandas`` extra.
        """
        return import_extra("pandas", "pandas").DataFrame(self.table)

    def methods_text(self) -> str:
        """Return sentences for a paper, to follow the methods text of the evaluation.

        Returns
        -------
        str
            Plain text.
        """
        return importance_methods(self._setting, self.stability)

    def _summary(self) -> list[Block]:
        return importance_summary(self._setting, self._table, self.stability, self.notes)

    def __repr__(self) -> str:
        return f"<Importance of {len(self._table['feature'])} features for {self._setting.estimator}>"
