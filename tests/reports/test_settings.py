import inspect

import numpy as np
import pytest
from helpers import SAMPLE

import uosr_cli as uosr
from uosr_cli.cli.main import COMMANDS

SEEDED = [name for name in COMMANDS if "seed" in inspect.signature(getattr(uosr, name)).parameters]


@pytest.mark.parametrize("seed", [-1, 1.5, "1", None, True])
@pytest.mark.parametrize("name", SEEDED)
def test_a_bad_seed_is_refused_before_any_input_is_read(name, seed):
    function = getattr(uosr, name)
    parameters = inspect.signature(function).parameters.values()
    required = {p.name: "absent" for p in parameters if p.default is p.empty}
    with pytest.raises(uosr.InputError, match="seed= must be a whole number"):
        function(**required, seed=seed)


def test_a_numpy_integer_is_a_seed():
    assert "seed=3" in uosr.evaluate(SAMPLE, ["msp"], seed=np.int64(3)).signature
