"""Write a rejector as an ONNX model, once that model is seen to decide as the rejector does."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from uosr_cli.data.layout import protected_paths
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.engine.program import is_portable
from uosr_cli.errors import InputError, missing_extra
from uosr_cli.io.opening import is_path
from uosr_cli.io.saving import atomic
from uosr_cli.io.targets import check_target
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.resources import readable_size
from uosr_cli.numerics.runtime import inference_session, turn_telemetry_off
from uosr_cli.numerics.softmax import softmax
from uosr_cli.scorers.fitted import probes
from uosr_cli.scorers.fitted.saved import read_saved_description

_MOST_BYTES = (1 << 31) - (1 << 24)  # protobuf's limit, less room for the graph itself
_PROBE_ROWS = 16
_SATURATED = 1000  # times the logits, so that every term of the softmax but one underflows


@dataclass(frozen=True)
class Exported:
    """A summary of the ONNX model that `export` wrote.

    Attributes
    ----------
    inputs, outputs : tuple of str
        The names of the model's inputs and outputs.
    size : int
        The size of the file in bytes.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> uosr.export(rejector, "rule.onnx").outputs
    ('prediction', 'uncertainty', 'accept', 'class_name')
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    size: int


def _refusal(method: str) -> InputError:
    return InputError(
        f"{method} cannot be exported to ONNX. Fit a method that `uosr methods` marks in its ONNX "
        "column, or serve this one from Python."
    )


def _exportable(rejector: RejectorLike) -> Rejector:
    if is_path(rejector) and (own_code := read_saved_description(rejector).get("own_code")):
        raise _refusal(f"your own scorer, {str(own_code['name'])[:200]},")
    loaded = as_rejector(rejector, None)
    if not is_portable(loaded.describer(explain=True).outputs):
        raise _refusal(loaded.method)
    size = sum(np.asarray(value).nbytes for value in loaded.scorer.state.values())
    if size > _MOST_BYTES:
        raise InputError(
            f"the rejector holds {readable_size(size)}, and an ONNX file can hold 2 GiB. Fit it "
            "with a smaller `--bank`, such as 0.1."
        )
    return loaded


def _probe_inputs(rejector: Rejector, names: list[str]) -> dict[str, Array]:
    """The rejector's probe rows, and the same again with a saturated softmax."""
    recipe, stored = rejector.scorer.recipe, rejector.scorer.probes
    random = np.random.default_rng(0)

    def probe(shape: tuple[int, ...], *roles: str) -> Array:
        fitting = (rows for rows in probes.of_roles(stored, roles) if rows.shape[1:] == shape)
        return next(fitting, random.normal(0, 3, (_PROBE_ROWS, *shape)))

    shape = recipe.shapes.get("logits", (2,))
    logits = probe(shape, "logits", "log_probs", "passes").astype(np.float32)
    logits = np.concatenate([logits, _SATURATED * logits])
    wide = logits if shape != (1,) else logits * [0, 1]
    probs = softmax(wide.reshape(-1, wide.shape[-1])).probs().reshape(wide.shape)[..., -shape[-1] :]
    groups = [*rejector.rule.thresholds] or [0]
    made = {
        "logits": logits,
        "probs": (recipe.whole * probs).astype(np.float32),
        "features": np.tile(probe(recipe.shapes.get("features", (1,)), "features"), (2, 1)).astype(
            np.float32
        ),
        "score": np.tile(probe((), "number"), 2).astype(np.float64),
        "model_prediction": random.integers(max(len(recipe.classes.names), 1), size=len(logits)),
        "group": np.resize(np.array(groups), len(logits)),
    }
    return {name: made[name] for name in names}


def _require_same_decisions(rejector: Rejector, session: Any) -> None:
    inputs = _probe_inputs(rejector, [argument.name for argument in session.get_inputs()])
    positions, uncertainty, accept = session.run(["prediction", "uncertainty", "accept"], inputs)
    names = np.array(rejector.scorer.recipe.classes.answers, object)
    if "model_prediction" in inputs:
        inputs["prediction"] = names[inputs.pop("model_prediction")]
    wanted = rejector.decide(**inputs)
    halves = (slice(_PROBE_ROWS), slice(_PROBE_ROWS, None))
    # Rounding may tip one near tie.
    if (
        not all(probes.are_close(uncertainty[half], wanted.uncertainty[half]) for half in halves)
        or np.count_nonzero(names[positions] != wanted.prediction) > 1
        or np.count_nonzero(accept != wanted.accept) > 1
    ):
        raise InputError(
            f"the ONNX model of {rejector.method} does not decide as the rejector does, so it was "
            "not written. Upgrade onnxruntime and ndonnx, or serve the rejector from Python."
        )


def export(
    rejector: RejectorLike, output: str | os.PathLike[str], *, probs: bool = False
) -> Exported:
    """Write a rejector as an ONNX model, which any ONNX runtime can serve.

    The model is written only if it decides as the rejector does on some test rows. This needs the
    `onnx` extra.

    Parameters
    ----------
    rejector : Rejector or path
        A rejector from `fit` or `update`.
    output : path
        The file to write, such as "rule.onnx".
    probs : bool, default False
        Make the model take probabilities in place of logits.

    Returns
    -------
    Exported

    Raises
    ------
    InputError
        If the method cannot be exported, or the rejector is too large for an ONNX file.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> uosr.export(rejector, "rule.onnx").inputs
    ('logits',)
    """
    check_target(output, protected_paths(rejector))
    loaded = _exportable(rejector)
    recipe = loaded.scorer.recipe
    if probs and "logits" in loaded.scorer.columns:
        raise InputError(f"{loaded.method} needs true logits. Leave `--probs` out.")
    turn_telemetry_off()  # ndonnx imports onnxruntime
    try:
        from uosr_cli.deploy.exporting.model import onnx_model

        model = onnx_model(loaded, probs or recipe.rounding is not None).SerializeToString()
        session = inference_session(model)
    except ImportError:
        raise missing_extra("exporting to ONNX", "onnx") from None
    _require_same_decisions(loaded, session)
    with atomic(output) as file:
        file.write(model)
    inputs = tuple(argument.name for argument in session.get_inputs())
    outputs = tuple(result.name for result in session.get_outputs())
    return Exported(inputs, outputs, len(model))
