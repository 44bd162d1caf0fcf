"""What each metric is called, which way is better, and how tables scale it."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from uosr_cli.errors import InputError


class Metric(NamedTuple):
    title: str
    higher_is_better: bool
    scale: float = 100
    highest: float = 1
    digits: int = 2
    lowest: float = 0


class _Metrics(dict[str, Metric]):
    """Iterates over the usual metrics, but can also look up those that are measured on request."""

    def __missing__(self, key: str) -> Metric:
        if key in ON_REQUEST:
            return ON_REQUEST[key]
        name, value = point_of(key)
        return Metric(f"{name.title()} @{value * 100:g}%", name == "coverage")


def point_of(key: str) -> tuple[str, float]:
    """Split the key of an operating point, such as "risk@0.8", into its name and its value."""
    name, _, value = key.partition("@")
    return name, float(value)


COUNT_TITLES = {"inc": "InC", "inw": "InW", "ood": "OoD"}
_USUAL = {
    "accuracy": Metric("Acc.", True),
    "auroc_uosr": Metric("AUROC UOSR", True),
    "auroc_osr": Metric("AUROC OSR", True),
    "auroc_inc_inw": Metric("AUROC InC/InW", True),
    "auroc_inc_ood": Metric("AUROC InC/OoD", True),
    "auroc_inw_ood": Metric("AUROC InW/OoD", True),
    "aurc": Metric("AURC", False, 1000),
    "eaurc": Metric("E-AURC", False, 1000),
    "augrc": Metric("AUGRC", False, 1000, highest=0.5),
    "aupr_uosr": Metric("AUPR UOSR", True),
    "aupr_osr": Metric("AUPR OSR", True),
    "fpr95_uosr": Metric("FPR95 (95% InC in)", False),
    "fpr95_osr": Metric("FPR95 (95% known in)", False),
    "frr95_uosr": Metric("FRR95 (95% errors out)", False),
    "frr95_osr": Metric("FRR95 (95% OoD out)", False),
    "oscr": Metric("OSCR", True),
    "eer": Metric("EER", False),
    "ece": Metric("ECE", False, 1, digits=3),
    "nll": Metric("NLL", False, 1, highest=float("inf"), digits=3),
    "brier": Metric("Brier", False, 1, highest=2, digits=3),
}
# These, and `risk@C` and `coverage@R` for any value, are measured only when they are named.
ON_REQUEST = {
    "aupr_in": Metric("AUPR In", True),
    "aupr_out": Metric("AUPR Out", True),
    "ace": Metric("ACE", False, 1, digits=3),
    "classwise_ece": Metric("Classwise ECE", False, 1, digits=4),
}
METRICS = _Metrics(_USUAL)


# Of a rejector, at its threshold.
DECISION_METRICS = {
    "coverage": Metric("Coverage", True),
    "risk": Metric("Risk", False),
    "risk_inw": Metric("Risk from misclassified rows", False),
    "risk_ood": Metric("Risk from unknown rows", False),
    "correct_kept": Metric("Correct rows kept", True),
    "accuracy": Metric("Accuracy", True),
    "unknown_share": Metric("Unknown share", False),
    "shortlist_coverage": Metric("Shortlists that hold the class", True),
    "shortlist_size": Metric("Mean size of a shortlist", False, scale=1, highest=math.inf),
}
# Of a rejector against its baseline.
CHANGE_METRICS = {
    "coverage_change": Metric("Change in coverage", True, lowest=-1),
    "risk_change": Metric("Change in risk", False, lowest=-1),
}


def _point_key(key: str) -> str:
    name, _, text = key.partition("@")
    with suppress(ValueError):
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= value <= 1 and (value or name == "coverage"):
            return f"{name}@{value:.12g}"
    raise InputError(f"{key}: a fraction must follow the @, as in risk@0.8 or coverage@0.05.")


def metric_key(text: str, metrics: Mapping[str, Metric] = METRICS) -> str:
    key = text.strip().lower()
    choices = list(metrics)
    if metrics is METRICS:
        if key.startswith(("risk@", "coverage@")):
            return _point_key(key)
        choices += [*ON_REQUEST, "risk@C", "coverage@R"]
    if (key := key.replace("-", "_")) not in choices:
        raise InputError(f"there is no metric '{text}'. Choose from: {', '.join(choices)}.")
    return key


def with_usual(texts: Iterable[str]) -> tuple[str, ...]:
    """The keys of a result: every usual metric, and then the others among these."""
    return tuple(dict.fromkeys([*METRICS, *map(metric_key, texts)]))
