"""The one place that imports onnxruntime, so that it never starts with its telemetry on."""

import os
from typing import Any


def turn_telemetry_off() -> None:
    """From version 1.29, importing onnxruntime starts an uploader and stores a device id."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def inference_session(model: bytes | str) -> Any:
    """Load an ONNX model to run on the calling thread. Raises ImportError without onnxruntime."""
    turn_telemetry_off()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
