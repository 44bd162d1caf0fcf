"""Which settings a signature shows, and how it writes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.reports.settings import Settings, always_signed, signature, unsigned
from uosr_cli.version import VERSION


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    seed: int = always_signed(0)
    quiet: bool = unsigned(False)
    max_risk: float | None = 0.1
    shots: tuple[int, ...] = (1,)
    extra: Any = None


def test_only_settings_that_change_a_number_are_signed():
    assert Options().signed() == Options(quiet=True, max_risk=None).signed() == {"seed": 0}
    assert Options(max_risk=0.2, shots=(1, 5)).signed() == {
        "seed": 0,
        "max_risk": 0.2,
        "shots": (1, 5),
    }


def test_a_list_or_one_item_becomes_a_tuple():
    assert Options.of({"run": "a", "shots": 5, "extra": [2]}, "run") == Options(
        shots=(5,), extra=[2]
    )
    assert Options.of({"shots": [1, 2]}).shots == (1, 2)


def test_a_signature_lists_inputs_and_then_settings_once():
    more = {"seed": 0, "absent": None, "empty": (), "by": "team"}
    assert signature("fit", ["a", "b"], Options(max_risk=0.2), more) == (
        f"uosr {VERSION} fit | a b | seed=0 | max-risk=0.2 | by=team"
    )
    assert signature("fit") == f"uosr {VERSION} fit"


def test_values_are_written_plainly_and_objects_by_name():
    extra = {"a": [1, np.float32(0.5)], "b": Path("p"), "c": len, "d": np.zeros(2)}
    assert signature("fit", (), Options(extra=extra)).endswith("extra=a=1,0.5,b=p,c=len,d=ndarray")
