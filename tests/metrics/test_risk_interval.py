import numpy as np
from scipy.stats import norm

from uosr_cli.metrics.traffic import Baseline, Decided, ScoreBands

THRESHOLD, SHARE, MEANS, ERROR_RATE = 1.5, 0.2, np.array([0, 2, 2.5]), 0.1


def draw(random, rows):
    chances = [(1 - SHARE) * (1 - ERROR_RATE), (1 - SHARE) * ERROR_RATE, SHARE]
    kinds = random.choice(3, rows, p=chances)
    scores = random.normal(MEANS[kinds])
    return kinds, Decided(scores, np.zeros(rows, int), scores <= THRESHOLD), chances


def test_the_interval_of_the_risk_allows_for_few_unknown_calibration_rows():
    held = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        (kinds, rows, chances), traffic = draw(random, 300), draw(random, 5000)[1]
        baseline = Baseline(*rows[:2], kinds, rows.accepted, np.zeros(0), SHARE)
        bands = ScoreBands(baseline, 1, 1)
        _, (low, high) = bands.estimates(traffic, bands.count(traffic, 1), [])["risk"]
        accepted = chances * norm.cdf(THRESHOLD - MEANS)
        held.append(low <= accepted[1:].sum() / accepted.sum() <= high)
    assert np.mean(held) >= 0.93
