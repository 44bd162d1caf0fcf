"""Which reference rows each few-shot episode gets."""

from collections.abc import Iterator

import numpy as np

from uosr_cli.data.classes import marks_unknown
from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.sampling import holdout_by_class
from uosr_cli.data.split import Split
from uosr_cli.data.truth import row_sets
from uosr_cli.errors import InputError
from uosr_cli.io import values
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.vocabulary import EVALUATED

MAX_SET_ASIDE = 50
MAX_EPISODES = 10_000
CLASS_KINDS = ("referenced", "new")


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


def set_aside_references(run: OpenRun, seed: int) -> OpenRun:
    """Move a random half of each labelled unknown class from the test rows to `reference`."""
    rows = run.rows(EVALUATED)
    labels = rows.values("label")
    classes = [c for c in unknown_classes(rows).values() if not marks_unknown(labels.at(c[0]))]
    set_aside = holdout_by_class(
        rows.units,
        classes,
        lambda count: min(count // 2, MAX_SET_ASIDE),
        np.random.default_rng([seed, 1]),
    )
    is_reference = set_aside & rows.unknown & ~labels.map(marks_unknown)
    if not is_reference.any():
        needed = "class labels" if not classes else "two or more independent rows in a class"
        raise InputError(
            f"{run.name} has no reference split, and no unknown rows with {needed} to set "
            "aside. Add reference.parquet, or pass `--reference PATH`."
        )
    run.note(
        f"with no reference split, {is_reference.sum():,} labelled unknown rows were set aside as "
        "references, and are left out of the metrics."
    )
    if others := int((set_aside & ~is_reference).sum()):
        run.note(
            f"{others:,} other rows share a group or an id with those references, and are left "
            "out too."
        )
    return run.replacing(reference=rows.where(is_reference)).judging(rows.where(~set_aside))


def draw_episodes(
    references: Split, shots: int, wanted: int | None, seed: int, shuffle: bool
) -> list[Array]:
    """Return the numbers of the reference rows for each episode.

    Each class is cut into blocks of `shots` rows, and an episode takes the next block of every
    class. When the smallest class runs out, the rows are shuffled again.
    """
    classes = unknown_classes(references)
    smallest = min(classes, key=lambda name: len(classes[name]))
    available = len(classes[smallest]) // shots
    if not available:
        raise InputError(
            f"{shots} shots were asked for, but the reference class {smallest} has only "
            f"{len(classes[smallest])} rows. Lower `--shots`, or drop it with "
            "`--exclude-ood-class`."
        )
    wanted = wanted or min(available, MAX_EPISODES)
    if wanted > available and not shuffle:
        raise InputError(
            f"in file order, the references are enough for {available} episodes of {shots} shots, "
            f"not {wanted}. Lower `--episodes`, or drop `--no-shuffle`."
        )
    random = np.random.default_rng(seed)

    def endless() -> Iterator[Array]:
        while True:
            orders = [random.permutation(rows) if shuffle else rows for rows in classes.values()]
            blocks = [order[: available * shots].reshape(available, shots) for order in orders]
            yield from np.concatenate(blocks, axis=1)

    return [episode for _, episode in zip(range(wanted), endless())]


def withhold_classes(
    run: OpenRun, share: float, seed: int
) -> tuple[OpenRun, dict[str | None, Array]]:
    """Remove some classes from the references. Return that run, and a mask for each result.

    An unknown set that has the references' classes is divided into referenced and new classes.
    """
    references, rows = run.rows("reference"), run.rows(EVALUATED)
    classes = list(unknown_classes(references).values())
    count = round(share * len(classes))
    if not 0 < count < len(classes):
        raise InputError(
            f"`--new-classes {share:g}` withholds {count} of the {len(classes)} reference classes. "
            "Give a fraction that withholds at least one class and keeps at least one."
        )
    kept = np.ones(len(references), bool)
    for index in np.random.default_rng([seed, 2]).permutation(len(classes))[:count]:
        kept[classes[index]] = False
    masks: dict[str | None, Array] = {}
    labels, reference_labels = rows.values("label"), references.values("label")
    for name, mask in row_sets(rows).items():
        # References that were set aside record their set. Others can only be matched by label.
        from_this_set = references.unknown_sets.among([name])
        relevant = from_this_set if from_this_set.any() else np.ones(len(references), bool)
        reference_classes = set(reference_labels.take(relevant).present())
        shared = reference_classes & set(labels.take(mask & rows.unknown).present())
        if 2 * len(shared) <= len(reference_classes):  # the references are for another set
            masks[name] = mask
            continue
        referenced = labels.among(set(reference_labels.take(relevant & kept).present()))
        for word, side in zip(CLASS_KINDS, (referenced, ~referenced)):
            if (mask & rows.unknown & side).any():
                masks[f"{name}/{word}"] = mask & (side | ~rows.unknown)
    run.note(
        f"{count} of the {len(classes)} reference classes are withheld from the methods, and "
        "reported as new."
    )
    if masks.keys() == row_sets(rows).keys():
        raise InputError(
            "no unknown set has the labels of the reference classes, so `--new-classes` cannot "
            "tell which of its rows are referenced. Use the same labels in both, or drop the "
            "option."
        )
    return run.replacing(reference=references.where(kept)), masks


def class_kind(unknown_set: str | None) -> str | None:
    """Whether a set that `withhold_classes` named holds "referenced" or "new" classes."""
    kind = str(unknown_set).rpartition("/")[2]
    return kind if kind in CLASS_KINDS else None
