"""The layout of the score files released with the UOSR paper: known and unknown rows apart."""

from collections.abc import Callable, Collection

import numpy as np

from uosr_cli.numerics.arrays import Array

TRAIN_TERMS, REFERENCE_TERMS = "d_train", "d_ood_fs"


def episode_column(episode: int) -> str:
    return f"u1 of episode {episode}"


def is_published(names: Collection[str]) -> bool:
    return "ind_label" in names and ("ind_unctt" in names or "msp_in" in names)


def published_table(
    names: Collection[str], array: Callable[[str], Array]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The rows as ordinary columns, and the few-shot files' u1 of training and reference rows."""

    def stacked(known: str, unknown: str) -> Array:
        return np.concatenate([array(known), array(unknown)])

    table = {
        "label": stacked("ind_label", "ood_label"),
        "prediction": stacked("ind_pred", "ood_pred"),
    }
    table["is_ood"] = np.arange(len(table["label"])) >= len(array("ind_label"))
    if "ind_unctt" in names:
        scores = stacked("ind_unctt", "ood_unctt")
        return table | {"uncertainty": scores.reshape(len(scores), -1)[:, 0]}, {}
    table["uncertainty_msp"] = stacked("msp_in", "msp_ood")
    episodes = np.concatenate([array("d_in"), array("d_ood")], axis=1)
    table |= {episode_column(episode): u1 for episode, u1 in enumerate(episodes)}
    return table, {name: array(name) for name in (TRAIN_TERMS, REFERENCE_TERMS)}
