"""Whether logits are a linear function of features."""

import math

# Features stored as bfloat16 reproduce their logits to about 0.5%.
LINEAR_TOLERANCE = 0.02


def misfit(squared_error: float, squared_size: float) -> float:
    """The root-mean-square error as a share of the logits' own size."""
    return math.sqrt(max(squared_error, 0) / squared_size) if squared_size > 0 else 0.0
