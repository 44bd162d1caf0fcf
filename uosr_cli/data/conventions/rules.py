"""Decides what each column is: first by its name, and then by these rules."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from uosr_cli.data.columns import FORMAT_COLUMN, Columns, simplified
from uosr_cli.data.conventions.class_columns import named_after_classes
from uosr_cli.data.conventions.sample import Interpretation, Sample
from uosr_cli.data.conventions.top_k import with_their_classes
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.probabilities import are_fractions, output_columns, probability_form
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values, vectors
from uosr_cli.io.arrow import CellError
from uosr_cli.io.reader import FileReader
from uosr_cli.io.reshaping import TOKEN, Derived, list_lengths
from uosr_cli.lists import listing, unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.softmax import softmax
from uosr_cli.vocabulary import VERDICT

_UNSURE_LOGITS = ("rawprediction", "raw_prediction", "decision_function")
_SAMPLED = 64


def _depth(kind: pa.DataType) -> int:
    return 1 + _depth(kind.value_type) if arrow.is_list(kind) else 0


def _has_lengths(lists: pa.Array, lengths: Array | None) -> bool:
    actual = list_lengths(lists)
    return actual is not None and lengths is not None and np.array_equal(actual, lengths)


def _token_marker(sample: Sample, outputs: str) -> str | None:
    """The column which shows that [N, T, C] outputs are of tokens, and not of several passes."""
    roles = sample.columns.roles
    lengths = list_lengths(sample.raw(outputs, _SAMPLED))
    assert lengths is not None
    if label := roles.get("label", [()])[0]:
        labels = sample.raw(label[0], _SAMPLED)
        if len(label) > 1 or _depth(labels.type) != 1:
            return None
        with suppress(CellError):
            values.decode(labels)  # one class for each row, as a one-hot vector
            if "mask" not in roles:
                return None
        return label[0]
    for (mask,) in roles.get("mask", ()):
        if _has_lengths(sample.raw(mask, _SAMPLED), lengths):
            return mask
    return outputs if np.ptp(lengths) else None


def _tokens(sample: Sample) -> None:
    """Read [N, T, C] outputs as tokens if the labels or a mask are [N, T], or if T varies."""
    columns, roles = sample.columns, sample.columns.roles
    outputs = [r[0] for role in ("logits", "probs") for r in roles.get(role, ()) if len(r) == 1]
    is_deep = outputs and _depth(sample.raw(outputs[0]).type) == 2
    if is_deep and (marker := _token_marker(sample, outputs[0])):
        lengths = list_lengths(sample.raw(marker, _SAMPLED))
        of_vectors = {r[0] for role in ("logits", "probs", "features") for r in roles.get(role, ())}

        def is_per_token(name: str) -> bool:
            column = sample.raw(name, _SAMPLED)
            deep_enough = _depth(column.type) > (name in of_vectors)
            return deep_enough and (name in outputs or _has_lengths(column, lengths))

        sample.interpretation.per_token = unique([marker, *filter(is_per_token, columns.names)])
        columns.add(TOKEN)
    if (
        "mask" in roles
        and "mask" not in columns.chosen
        and roles["mask"][0][0] not in sample.interpretation.per_token
    ):
        del roles["mask"]  # it was for the model's input


def _padded(width: int, filler: float, lists: pa.Array) -> pa.Array:
    return arrow.from_numpy(vectors.padded(lists, width, filler))


def _ragged(sample: Sample) -> None:
    """With `--ragged`, the choices that a row lacks are masked."""
    if not sample.is_ragged:
        return
    for role in ("logits", "probs"):
        if len(reading := sample.columns.roles.get(role, [()])[0]) != 1:
            continue
        width = len(sample.listed)
        if not width:
            with suppress(CellError):  # reading the rows will point at the bad one
                for (array,) in sample.batches(reading, None):
                    width = max(width, *list_lengths(vectors.as_lists(array)).tolist())  # type: ignore[union-attr]
        padded = partial(_padded, width or 1, vectors.FILLERS[role])
        sample.interpretation.choices = width
        sample.interpretation.derived[reading[0]] = Derived(reading, padded)


def _raw_predictions(sample: Sample) -> None:
    """Check that the logits are logits, and agree with any probabilities.

    Spark's `rawPrediction` holds margins, votes or logits, depending on the kind of model.
    """
    columns = sample.columns
    if "logits" not in columns.roles or "logits" in columns.chosen:
        return
    name = columns.describe("logits")
    has_probs = "probs" in columns.roles
    is_unsure = simplified(name) in _UNSURE_LOGITS
    if not (is_unsure or has_probs):
        return
    if (raw := sample.numbers(columns.roles["logits"][0], _SAMPLED)) is None:
        return
    if not has_probs:
        sums = raw.reshape(len(raw), -1).sum(axis=1)
        is_margin = raw.shape[1:] == (2,) and not sums.any()
        if is_margin or (len(raw) > 1 and raw.min() >= 0 and np.ptp(sums) < 1e-6 * sums[0]):
            raise InputError(
                f"{sample.name}: column '{name}' holds {'margins' if is_margin else 'votes'}, not "
                "logits. Export the probability column too."
            )
        return
    probs = sample.numbers(columns.roles["probs"][0], _SAMPLED)
    if probs is None or raw.ndim > 2 or probs.ndim > 2 or not (form := probability_form(probs)):
        return
    ours = softmax(output_columns(raw, ["logits"])["logits"]).probs()
    theirs = np.exp(form.logs(probs))
    if ours.shape == theirs.shape and np.abs(ours - theirs).max() > (1e-3 if is_unsure else 0.02):
        used = (
            "the probabilities are used."
            if is_unsure
            else "the logits are used. To use the probabilities, pass --column logits="
        )
        sample.interpretation.notes.append(
            f"{sample.name}: '{columns.describe('probs')}' is not the softmax of '{name}', "
            f"and {used}"
        )
        if is_unsure:
            del columns.roles["logits"]


def _lone_probability(sample: Sample) -> None:
    """Use the predictions to tell whether one probability is of class 1, 0 or the top class."""
    columns = sample.columns
    if (
        "logits" in columns.roles
        or "probs" not in columns.roles
        or sample.interpretation.class_names
    ):
        return
    reading = columns.roles["probs"][0]
    if len(reading) > 1 or "prediction" not in columns.roles:
        return
    if (first := sample.numbers(reading, 1)) is None or first.shape[1:] != (1,):
        return
    chances, predicted = sample.numbers(reading, None), sample.classes("prediction")
    if chances is None or predicted is None or len(chances) != len(predicted.codes):
        return
    chances = chances[:, 0] / (1 if are_fractions(chances) else 100)
    by_class = {name: chances[predicted.among([name])] for name in predicted.present()[:3]}
    low, *rest = sorted(by_class, key=lambda name: by_class[name].mean())
    if len(rest) == 1 and by_class[low].max() <= by_class[rest[0]].min():  # cut at a threshold
        sample.interpretation.class_names = (
            [low, *rest] if (low, *rest) == (1, 0) and chances.min() < 0.5 else None
        )
    elif len(rest) > 1 or (chances.min() >= 0.5 and (rest or low == 0)):
        columns.roles["confidence"] = columns.roles.pop("probs")
        sample.interpretation.notes.append(
            f"{sample.name}: '{reading[0]}' is the probability of the predicted class."
        )


_RULES = (
    _tokens,
    _ragged,
    with_their_classes,
    named_after_classes,
    _raw_predictions,
    _lone_probability,
)


def interpret(name: str, readers: Sequence[FileReader], options: ReadOptions) -> Interpretation:
    first, *others = readers
    chosen = options.all_columns()
    if {"accept", "uncertainty"} <= set(first.columns) or FORMAT_COLUMN in first.columns:
        # uosr names the columns of its own outputs, whatever those of its input were called.
        has_truth = {"label", VERDICT} & set(first.columns)
        kept = ("group",) if has_truth else ("group", "label")
        chosen = {role: name for role, name in chosen.items() if role in (*kept, *options.columns)}
    columns = Columns(first.name, first.columns, chosen)
    interpretation = Interpretation(columns)
    for reader in others:
        if odd := sorted(set(reader.columns) ^ set(first.columns)):
            its_columns = Columns(reader.name, reader.columns, chosen)
            if (its_columns.roles, its_columns.scores) != (columns.roles, columns.scores):
                raise InputError(
                    f"{reader.name} and {first.name} differ in their columns ({listing(odd)}), so "
                    "they are not parts of one table. Name one file, or move them to separate "
                    "folders."
                )
    if columns.find(FORMAT_COLUMN) is None:  # what uosr wrote follows no other convention
        sample = Sample(name, readers, interpretation, options)
        for rule in _RULES:
            rule(sample)
    for error in columns.gaps.values():
        raise error
    return interpretation
