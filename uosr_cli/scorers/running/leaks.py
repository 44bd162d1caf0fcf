"""Whether methods are judged on rows that they learned from."""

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
    """Made between planning and computing, so that its fingerprints ride on the same passes."""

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
        """A few repeats are natural, and get a note. Mostly repeats are refused if not allowed."""
        rows, notes = self._run.rows(EVALUATED), []
        for split, pairs in self._prints.items():
            if not (methods := self._plan.learners_from(split)):
                continue
            prints = [(self._plan.value(ours), self._plan.value(theirs)) for ours, theirs in pairs]
            if not (shared := shared_rows(rows, self._run.rows(split), prints)).any():
                continue
            found = (
                f"{shared.sum():,} of the {len(rows):,} judged rows are "
                f"{shared_with(rows, split)}, which {listing(methods, 3)} learned from; the first "
                f"is {rows.locate(int(shared.argmax()))}."
            )
            # The known rows and each unknown set count apart: one of them can be a copy alone.
            kinds = rows.unknown_sets.codes
            if not allowed and (2 * np.bincount(kinds, shared) > np.bincount(kinds)).any():
                raise InputError(
                    f"{found} That would flatter the results. Remove those rows from one side, "
                    "or pass `--allow-overlap`."
                )
            notes.append(found)
        return notes
