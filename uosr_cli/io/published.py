"""Reads the UOSR paper's score files, which keep known and unknown rows in separate arrays."""

from collections.abc import Callable, Collection

import numpy as np

from uosr_cli.numerics.arrays import Array

TRAIN_TERMS, REFERENCE_TERMS = "d_train", "d_ood_fs"
NEIGHBOUR_SCORE = "uncertainty_knn"


def episode_column(episode: int) -> str:
    return f"u1 of episode {episode}"


def is_published(names: Collection[str]) -> bool:
    return "ind_label" in names and any(
        name in names for name in ("ind_unctt", "msp_in", "ind_softmax")
    )


def published_table(
    names: Collection[str], array: Callable[[str], Array]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The rows as ordinary columns, and any arrays that do not have one entry for each row.

    Only the few-shot files have the latter: the paper's neighbour uncertainty u1, for the training
    rows and for the reference rows.
    """

    def stacked(known: str, unknown: str) -> Array:
        return np.concatenate([array(known), array(unknown)])

    table = {"label": stacked("ind_label", "ood_label")}
    table["is_ood"] = np.arange(len(table["label"])) >= len(array("ind_label"))
    if "ind_softmax" in names and "ind_unctt" not in names:
        probs = stacked("ind_softmax", "ood_softmax")
        table["prediction"] = probs.argmax(axis=1)
        return table | {"uncertainty": 1 - probs.max(axis=1)}, {}
    table["prediction"] = stacked("ind_pred", "ood_pred")
    if "ind_unctt" in names:
        scores = stacked("ind_unctt", "ood_unctt")
        return table | {"uncertainty": scores.reshape(len(scores), -1)[:, 0]}, {}
    table["uncertainty_msp"] = stacked("msp_in", "msp_ood")
    episodes = np.concatenate([array("d_in"), array("d_ood")], axis=-1)
    if episodes.ndim == 1:  # KNN needs no references, so it has no episodes
        return table | {NEIGHBOUR_SCORE: episodes}, {REFERENCE_TERMS: np.zeros((1, 0))}
    table |= {episode_column(episode): u1 for episode, u1 in enumerate(episodes)}
    if TRAIN_TERMS not in names:  # SSD's file holds its finished scores
        return table, {REFERENCE_TERMS: np.zeros((len(episodes), 0))}
    return table, {name: array(name) for name in (TRAIN_TERMS, REFERENCE_TERMS)}
