"""Methods that compare a row with its nearest training rows."""

from uosr_cli.engine.graph import Node
from uosr_cli.scorers.bank import kth_train_cosine
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.parameters import Count


@method("knn", "features", "Sun et al. 2022")
def knn(k: Count = 1) -> Node:
    """1 - the k-th largest cosine to the training rows

    k = 1 is the UOSR paper's setting; Sun et al. use 50.
    """
    return 1 - kth_train_cosine(k)
