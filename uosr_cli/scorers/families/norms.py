"""Methods that read the size and direction of a feature vector."""

from uosr_cli.engine.graph import Node
from uosr_cli.scorers import terms
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.terms import FEATURES


@method("l1-norm", "features", "Xia & Bouganis 2022")
def l1_norm() -> Node:
    """-|h|_1"""
    return -terms.l1_norms(FEATURES)
