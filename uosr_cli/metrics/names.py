"""What each metric is called, which way is better, and how tables scale it."""

from collections.abc import Mapping
from typing import NamedTuple

from uosr_cli.errors import InputError


class Metric(NamedTuple):
    title: str
    higher_is_better: bool
    scale: float = 100
    highest: float = 1
    digits: int = 2


COUNT_TITLES = {"inc": "InC", "inw": "InW", "ood": "OoD"}
METRICS = {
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
    "fpr95_uosr": Metric("FPR95 UOSR", False),
    "fpr95_osr": Metric("FPR95 OSR", False),
    "frr95_uosr": Metric("FRR95 UOSR", False),
    "frr95_osr": Metric("FRR95 OSR", False),
    "oscr": Metric("OSCR", True),
    "eer": Metric("EER", False),
    "ece": Metric("ECE", False, 1, digits=3),
    "nll": Metric("NLL", False, 1, highest=float("inf"), digits=3),
    "brier": Metric("Brier", False, 1, highest=2, digits=3),
}


# Of a rejector, at its threshold.
DECISION_METRICS = {
    "coverage": Metric("Coverage", True),
    "risk": Metric("Risk", False),
    "risk_inw": Metric("Risk from InW", False),
    "risk_ood": Metric("Risk from OoD", False),
    "correct_kept": Metric("InC kept", True),
    "accuracy": Metric("Acc.", True),
    "unknown_share": Metric("Unknown share", False),
}


def metric_key(text: str, metrics: Mapping[str, Metric] = METRICS) -> str:
    key = text.strip().lower().replace("-", "_")
    if key not in metrics:
        raise InputError(f"there is no metric '{text}'. Choose from: {', '.join(metrics)}.")
    return key
