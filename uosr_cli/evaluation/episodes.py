"""Which reference rows each few-shot episode gets."""

from collections.abc import Iterator

import numpy as np

from uosr_cli.data.classes import marks_unknown
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io import values
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.vocabulary import EVALUATED

MAX_SET_ASIDE = 50
MAX_EPISODES = 10_000


def unknown_classes(rows: Split) -> dict[str, Array]:
    """The row numbers of each unknown class, by name."""
    labels, sets = rows.values("label"), rows.unknown_sets
    unknown = np.flatnonzero(rows.unknown)
    groups = [unknown[group] for group in members(rows.unknown_classes[unknown])]
    groups.sort(key=lambda g: (str(sets.at(g[0])), values.value_order(labels.at(g[0]))))
    several = len({sets.at(group[0]) for group in groups}) > 1
    return {
        f"{labels.at(group[0])!r}" + (f" of {sets.at(group[0])}" if several else ""): group
        for group in groups
    }


def set_aside_references(run: Run, seed: int) -> tuple[Run, str]:
    """Move a seeded half of each labelled unknown class from the judged rows to `reference`."""
    rows, random = run.rows(EVALUATED), np.random.default_rng([seed, 1])
    labels = rows.values("label")
    chosen = np.zeros(len(rows), bool)
    for group in unknown_classes(rows).values():
        if not marks_unknown(labels.at(group[0])):
            chosen[random.permutation(group)[: min(len(group) // 2, MAX_SET_ASIDE)]] = True
    if not chosen.any():
        raise InputError(
            f"{run.name} has no reference split, and no unknown rows with class labels to set "
            "aside. Add reference.parquet, or pass --reference PATH."
        )
    note = (
        f"with no reference split, {chosen.sum():,} labelled unknown rows were set aside as "
        "references and are not judged."
    )
    return run.replacing(reference=rows.where(chosen), **{EVALUATED: rows.where(~chosen)}), note


def draw_episodes(
    references: Split, shots: int, wanted: int | None, seed: int, shuffle: bool
) -> list[Array]:
    """Episode e takes block e of every class, until the smallest class runs out."""
    classes = unknown_classes(references)
    smallest = min(classes, key=lambda name: len(classes[name]))
    available = len(classes[smallest]) // shots
    if not available:
        raise InputError(
            f"{shots} shots were asked for, but the reference class {smallest} has only "
            f"{len(classes[smallest])} rows. Lower --shots, or drop it with --exclude-ood-class."
        )
    wanted = wanted or min(available, MAX_EPISODES)
    if wanted > available and not shuffle:
        raise InputError(
            f"file order gives {available} episodes of {shots} shots, not {wanted}. "
            "Lower --episodes, or drop --no-shuffle."
        )
    random = np.random.default_rng(seed)

    def endless() -> Iterator[Array]:
        while True:
            orders = [random.permutation(rows) if shuffle else rows for rows in classes.values()]
            blocks = [order[: available * shots].reshape(available, shots) for order in orders]
            yield from np.concatenate(blocks, axis=1)

    return [episode for _, episode in zip(range(wanted), endless())]
