"""Refusals of calibration rows that cannot support a promise."""

import numpy as np

from uosr_cli.data.classes import OUTSIDE
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table
from uosr_cli.deploy.sheets import SheetKind, sheet_kind
from uosr_cli.errors import InputError
from uosr_cli.io.values import Values
from uosr_cli.lists import listing
from uosr_cli.metrics.ranking import INC, OOD
from uosr_cli.metrics.significance import rank_shift
from uosr_cli.numerics.arrays import Array, members

_LEAST_ROWS = 20
_BY_CHANCE, _PERHAPS_BY_CHANCE = 0.01, 0.05
_STRAY_SHARE = 0.05
_HARDER = 2.05  # standard errors; chance gives this in one sample of fifty


def is_selected(table: Table) -> bool:
    """Whether a rejector picked these rows, which are then easier or harder than those to come."""
    if (kind := sheet_kind(table)) is not None:
        return kind is not SheetKind.all
    decisions = table.columns.find("accept")
    return (
        decisions is not None
        and table.columns.find("uncertainty") is not None
        and len(table) >= _LEAST_ROWS
        and len(table.values((decisions,)).present()) == 1
    )


def require_unselected_rows(rows: Split) -> None:
    for part in rows.slices:
        if is_selected(part.table):
            raise InputError(
                f"{part.table.name} holds only rows that a rejector accepted, or only rows that "
                "it rejected, so it is not a random sample of the traffic. Calibrate on rows "
                "drawn from all of it."
            )


def sample_is_harder(uncertainty: Array, kinds: Array, sampled: int) -> bool:
    """Whether the known ones of the last `sampled` rows do worse than the rows before them."""
    is_sampled = np.arange(len(kinds)) >= len(kinds) - sampled
    known = is_sampled & (kinds != OOD)
    signs = (uncertainty, kinds != INC)
    return max(rank_shift(sign[known], sign[~is_sampled]) for sign in signs) > _HARDER


def require_unknown_references(references: Split) -> None:
    """Refuse references that are of the model's own classes.

    Unknown classes are often numbered from 0 too. Such a label counts as the model's only if the
    model predicts it for its rows, and for more classes than chance would explain.
    """
    if references.why_unavailable("prediction") or not all(
        p.table.has("label") for p in references.slices
    ):
        return
    names, written = references.classes.names, references.values("label")
    places = {name: place for place, name in enumerate(names)} | dict(references.classes.synonyms)
    labels = written.map(lambda label: places.get(label, OUTSIDE), int)
    if (labels == OUTSIDE).all():
        return
    size = references.batch_size(["prediction"])
    predictions = np.concatenate(
        [b["prediction"] for b in references.batches(["prediction"], size)]
    )
    colliding = [rows for rows in members(labels) if labels[rows[0]] != OUTSIDE]
    recognised = [
        rows
        for rows in colliding
        if np.bincount(predictions[rows] + 1).argmax() - 1 == labels[rows[0]]
    ]
    if not recognised:
        return
    from scipy.special import bdtrc

    chance = bdtrc(len(recognised) - 1, len(colliding), 1 / len(names))
    only_these_collide = len(recognised) == len(colliding) and (labels == OUTSIDE).any()
    by_name = isinstance(written.at(recognised[0][0]), str)
    if by_name or chance <= (_PERHAPS_BY_CHANCE if only_these_collide else _BY_CHANCE):
        raise InputError(
            f"{references.locate(int(recognised[0][0]))}, column 'label': the references hold the "
            f"known classes {listing([written.at(rows[0]) for rows in recognised], 5)}, which the "
            "model recognises. References must be of unknown classes, so remove those rows."
        )


def require_placed_unknown_rows(by: str, groups: Values, rows: Split) -> None:
    """Refuse unknown rows that are in no group, since no threshold would allow for them."""
    known = groups.take(~rows.unknown)
    of_known_rows = set(known.present()) - {None}
    stray = rows.unknown & ~groups.among(of_known_rows)
    if None in known.present():
        allowed = known.among([None]).mean() + _STRAY_SHARE
    else:
        allowed = 0 if (stray & groups.among([None])).any() else _STRAY_SHARE
    if stray.sum() > allowed * rows.unknown.sum():
        raise InputError(
            f"{rows.locate(int(stray.argmax()))}, column '{by}': {stray.sum():,} of the "
            f"{rows.unknown.sum():,} unknown rows have no value here, or one that no known row "
            "has, so the groups' thresholds would not allow for them. Fill the column in, or "
            "leave `--by` out."
        )
