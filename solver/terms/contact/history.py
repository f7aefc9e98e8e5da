"""What contact hands from one frame to the next."""

from dataclasses import dataclass

import numpy as np

from drapelab.solver.model.state import History, RowMap
from drapelab.solver.simd.memory import SavedTable
from drapelab.solver.simd.records import Records
from drapelab.solver.terms.contact.pairs import PairContact


@dataclass(frozen=True)
class PairHistory(History):
    """The contacts between surfaces in the latest substep."""

    contacts: Records[PairContact]

    def transferred(self, rows: RowMap) -> "PairHistory":
        kept = self.contacts[(rows.new[self.contacts["rows"]] >= 0).all(axis=1)]
        kept["rows"] = rows.new[kept["rows"]]
        return PairHistory(kept)


@dataclass(frozen=True)
class FieldHistory(History):
    """For each collider by name, the normal force and the friction force on every row (n, 4), N."""

    multipliers: dict[str, SavedTable]

    outdated_by = ("method",)

    def transferred(self, rows: RowMap) -> "FieldHistory":
        kept = {name: saved.read() for name, saved in self.multipliers.items() if name in rows.unchanged}
        return FieldHistory(
            {name: SavedTable.of(rows.gather(old, np.zeros(4))) for name, old in kept.items()}
        )
