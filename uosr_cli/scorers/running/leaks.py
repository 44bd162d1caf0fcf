"""Checks whether methods are evaluated on rows that they learned from."""

from itertools import chain

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import VECTORS, comparable, shared_rows, shared_with
from uosr_cli.engine.graph import Node, collect, column, step
from uosr_cli.errors import InputError
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import fingerprints
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, LEARNING_SPLITS


class LeakCheck:
    """Create it between planning and computing, so that its fingerprints need no extra pass."""

    def __init__(self, plan: ScoringPlan, run: OpenRun) -> None:
        self._plan, self._run = plan, run
        self._prints: dict[str, list[tuple[Node, Node]]] = {}
        for split in ("train", *LEARNING_SPLITS):
            read = {"log_probs" if c == "logits" else c for s, c in plan.needs if s == split}
            if read:
                usable = comparable(run.rows(EVALUATED), run.rows(split))
                rows = [step(fingerprints)(column(c)) for c in VECTORS if c in read and c in usable]
                self._prints[split] = [(collect(EVALUATED, n), collect(split, n)) for n in rows[:1]]
                name = f"fingerprints of {split}: {[n.args[0].head for n in rows[:1]]}"
                plan.also_compute(
                    *chain.from_iterable(self._prints[split]), cached_as=name if rows else None
                )

    def notes(self, allowed: bool) -> list[str]:
        """Note a few repeated rows. Refuse a set that is mostly repeats, unless that is allowed."""
        rows = self._run.rows(EVALUATED)
        notes = []
        for split, pairs in self._prints.items():
            if not (methods := self._plan.learners_from(split)):
                continue
            prints = [(self._plan.value(ours), self._plan.value(theirs)) for ours, theirs in pairs]
            if not (shared := shared_rows(rows, self._run.rows(split), prints)).any():
                continue
            message = (
                f"{shared.sum():,} of the {len(rows):,} evaluated rows are "
                f"{shared_with(rows, split)}, which {listing(methods, 3)} learned from; the first "
                f"is {rows.locate(int(shared.argmax()))}."
            )
            # Count the known rows and each unknown set separately, since just one may be a copy.
            kinds = rows.unknown_sets.codes
            if not allowed and (2 * np.bincount(kinds, shared) > np.bincount(kinds)).any():
                raise InputError(
                    f"{message} That would flatter the results. Remove those rows from one side, "
                    "or pass `--allow-overlap`."
                )
            notes.append(message)
        return notes
