import numpy as np
import pytest

from uosr_cli.metrics.differences import standard_errors
from uosr_cli.metrics.influence import SMOOTH_METRICS, influences
from uosr_cli.metrics.outcomes import Outcomes


def pair(seed, rows=600, decimals=9, units=None):
    random = np.random.default_rng(seed)
    kinds = random.choice(np.int8([0, 1, 2]), rows, p=[0.55, 0.15, 0.3])
    shared = random.normal(size=rows) + (0 if units is None else random.normal(size=rows)[units])
    other_kinds = np.where((kinds < 2) & (random.random(rows) < 0.1), 1 - kinds, kinds)
    return [
        [Outcomes((shared + random.normal(size=rows) / 2 + own).round(decimals), own, units=units)]
        for own in (kinds, other_kinds)
    ]


@pytest.mark.parametrize(
    ("is_paired", "options"),
    [(True, {}), (False, {"decimals": 0}), (True, {"units": np.arange(600) // 4})],
)
def test_the_delta_method_agrees_with_resampling(is_paired, options):
    sides = pair(0, **options)
    formula, drawn = (standard_errors(*sides, is_paired, SMOOTH_METRICS, n, 0) for n in (None, 800))
    assert formula == pytest.approx(drawn, rel=0.09)


def test_an_aurocs_standard_error_is_delongs():
    before, after = pair(1, decimals=1)
    unknown = before[0].kinds == 2
    wins = [
        np.sign(side[0].uncertainty[unknown, None] - side[0].uncertainty[~unknown]) / 2
        for side in (before, after)
    ]
    placements = [(wins[1] - wins[0]).mean(axis=axis) for axis in (0, 1)]
    expected = np.sqrt(sum(values.var() / len(values) for values in placements))
    assert standard_errors(before, after, True, ["auroc_osr"], None, 0) == pytest.approx(expected)


def test_influence_predicts_the_effect_of_leaving_a_row_out():
    (outcomes,) = pair(2, rows=3000)[0]
    whole, predicted = outcomes.metrics(), influences(outcomes, SMOOTH_METRICS)
    for row in np.argsort(outcomes.uncertainty)[100::290]:
        without = outcomes.take(np.arange(3000) != row).metrics()
        effects = [whole[key] - without[key] for key in SMOOTH_METRICS]
        assert effects == pytest.approx(predicted[:, row], rel=0.02, abs=1e-6)


def test_few_rows_and_rough_metrics_are_resampled():
    def depends_on_the_seed(sides, key):
        first, second = (standard_errors(*sides, True, [key], None, seed) for seed in (0, 1))
        return first != second

    assert not depends_on_the_seed(pair(3), "aurc")
    assert depends_on_the_seed(pair(3), "fpr95_osr")
    assert depends_on_the_seed(pair(3, rows=100), "aurc")
