import numpy as np
import pytest
from helpers import judged, result, scores, unit, without

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.data.open_run import open_run
from uosr_cli.evaluation.episodes import draw_episodes
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.numerics import neighbours


def references(run):
    return open_run(run).rows("reference")


def test_episodes_are_blocks_of_every_class(run):
    in_order = draw_episodes(references(run), 4, None, 0, shuffle=False)
    assert [sorted(rows) for rows in in_order] == [list(range(12)), list(range(12, 24))]
    shuffled = draw_episodes(references(run), 2, 12, 0, shuffle=True)
    assert len(shuffled) == 12
    assert sorted(np.concatenate(shuffled[:5])) == list(range(30))
    for rows in shuffled:
        assert np.bincount(run["reference"]["label"][rows]).tolist() == [2, 2, 2]


def test_the_table_is_the_mean_over_episodes(run):
    (evaluated,) = uosr.fewshot(run, ["fs-knns"], shots=5, shuffle=False).results
    by_episode = [
        result(run | {"reference": {k: v[rows] for k, v in run["reference"].items()}}, "fs-knns")
        for rows in (slice(0, 15), slice(15, 30))
    ]
    values = [one.metrics["aurc"] for one in by_episode]
    assert (evaluated.shots, evaluated.episodes) == (5, 2)
    assert evaluated.metrics["aurc"] == pytest.approx(np.mean(values))
    assert evaluated.std["aurc"] == pytest.approx(np.std(values))


def test_min_max_scaling(run):
    def kth(queries, bank):
        return np.sort(unit(queries) @ unit(bank).T, axis=1)[:, -5]

    rows, train, pool = (
        judged(run, "features"),
        run["train"]["features"],
        run["reference"]["features"],
    )
    u0, u1 = scores(run, "msp"), 1 - kth(rows, train) + kth(rows, pool)
    everything = np.r_[u1, 1 - kth(pool, train) + kth(pool, pool), kth(train, pool)]
    u = (u0 - u0.min()) / np.ptp(u0) + (u1 - everything.min()) / np.ptp(everything)
    kinds = np.r_[run["test"]["logits"].argmax(axis=1) != run["test"]["label"], [2] * 90]
    (result,) = uosr.fewshot(run, ["fs-knn-sum"], shots=10, scaling="minmax").results
    assert result.metrics["aurc"] == pytest.approx(Outcomes(u, kinds).metrics()["aurc"])


def test_seeds_and_several_shots(run):
    def table(**options):
        return uosr.fewshot(run, ["fs-knn"], **options).results

    assert table(shots=[1, 5]) == table(shots=1) + table(shots=5)
    assert table(seed=1) == table(seed=1) != table(seed=2)


def test_references_set_aside_are_not_judged(run):
    report = uosr.fewshot(without(run, "reference"), ["fs-knn"], shots=5)
    assert (report.results[0].counts["ood"], report.results[0].episodes) == (45, 3)
    run["ood"]["label"] = np.full(90, -1)
    with pytest.raises(InputError, match="no unknown rows with class labels"):
        uosr.fewshot(without(run, "reference"))


def test_impossible_episodes_are_refused(run):
    with pytest.raises(InputError, match=r"11 shots .* class 0 has only 10 rows"):
        uosr.fewshot(run, shots=11)
    with pytest.raises(InputError, match="enough for 2 episodes of 5 shots, not 3"):
        uosr.fewshot(run, shots=5, episodes=3, shuffle=False)


def test_a_sweep_shares_its_searches(run, monkeypatch):
    monkeypatch.setattr(neighbours, "_FEW_PRODUCTS", 0)  # so that every search goes by tiles

    def products(methods):
        calls, original = [], neighbours._tile_buffer
        with monkeypatch.context() as patch:
            patch.setattr(neighbours, "_tile_buffer", lambda n: calls.append(n) or original(n))
            uosr.fewshot(run, methods)
        return sum(calls)

    sweep = ["fs-knns:beta=0.5", "fs-knns:beta=1", "fs-knns:k=3", "knn:k=7", "fs-sirc"]
    assert products(sweep) == products(["fs-knns"]) > 0
