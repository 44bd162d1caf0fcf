"""Which rows each result is measured on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.strata import strata
from uosr_cli.data.truth import row_sets
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.result import FULL_SPECTRUM
from uosr_cli.vocabulary import EVALUATED


class RowSet(NamedTuple):
    """The known rows of one test set and the rows of one unknown set, or one group of those."""

    ood: str | None
    mask: Array
    test_set: str | None = None
    group: Value = None
    members: tuple[Array, ...] = ()  # the group's row numbers; many groups share one mask

    def rows(self) -> Array | slice:
        """Return an index that selects these rows from the evaluated ones."""
        if not self.members:
            return slice(None) if self.mask.all() else np.flatnonzero(self.mask)
        numbers = np.sort(np.concatenate(self.members), kind="stable")
        return np.compress(self.mask[numbers], numbers)

    def is_empty(self) -> bool:
        if not self.members:
            return not self.mask.any()
        return not any(self.mask[numbers].any() for numbers in self.members)


def _test_sets(run: OpenRun, full_spectrum: bool) -> Iterator[tuple[str | None, Array]]:
    rows = run.rows(EVALUATED)
    if full_spectrum:
        if not run.shifted:
            raise InputError(
                f"`--full-spectrum`: {run.name} has no shifted set. Add test_<name>.parquet."
            )
        yield FULL_SPECTRUM, np.ones(len(rows), bool)
        return
    plain = np.arange(len(rows)) < min((s.start for s in run.shifted.values()), default=len(rows))
    yield None, plain
    for name, span in run.shifted.items():
        mask = plain & rows.unknown
        mask[span] = True
        yield name, mask


def judged_sets(
    run: OpenRun, full_spectrum: bool, by: str | None, prediction: Array | None
) -> list[RowSet]:
    """With `by`, the sets of all the rows come first, and then those of each group."""
    rows = run.rows(EVALUATED)
    unknown_sets = row_sets(rows)
    sets = [
        RowSet(ood, of_ood & of_test, test_set)
        for test_set, of_test in _test_sets(run, full_spectrum)
        for ood, of_ood in unknown_sets.items()
    ]
    if by:
        # The metrics need unknown rows as well as known ones, so the unknown rows that belong to
        # no group are added to every group.
        groups, unplaced, _ = strata(by, rows, prediction)
        sets += [
            whole._replace(group=name, members=(numbers, unplaced))
            for name, numbers in groups.items()
            for whole in sets
        ]
    return [row_set for row_set in sets if not row_set.is_empty()]
