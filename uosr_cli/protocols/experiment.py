"""What the protocols share: labelled features, classifiers on subsets of them, and thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.array_run import ArrayRun
from uosr_cli.data.open_run import open_run
from uosr_cli.data.overlap import same_units, same_vectors
from uosr_cli.data.run import Run
from uosr_cli.data.sampling import holdout_by_class
from uosr_cli.data.truth import labelled_rows
from uosr_cli.engine.graph import Node, collect
from uosr_cli.engine.session import Session
from uosr_cli.errors import InputError, Skipped, require_within
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.metrics.open_set import best_threshold
from uosr_cli.numerics.arrays import Array, fingerprints, members
from uosr_cli.reports.report import Report, Row
from uosr_cli.reports.settings import Settings, always_signed, signature
from uosr_cli.scorers.blocks.references import Slots
from uosr_cli.scorers.blocks.terms import FEATURES
from uosr_cli.scorers.catalogue import classifier_names, classifies_alone, with_class_prediction
from uosr_cli.scorers.choice import MethodLike, distinct_methods, sweep_members
from uosr_cli.scorers.running.requests import Request, labelled_apart, method_request
from uosr_cli.scorers.running.scoring import MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED

HELD_OUT_SHARE = 0.2
MAX_TRIALS = 1000


class Rows(NamedTuple):
    """Labelled features in memory. Rows that share a unit are not independent."""

    features: Array
    labels: Array
    units: Array

    def take(self, rows: Array) -> "Rows":
        return Rows(self.features[rows], self.labels[rows], self.units[rows])

    def of(self, classes: Array | Sequence[int]) -> "Rows":
        return self.take(np.isin(self.labels, classes))


@dataclass(frozen=True, kw_only=True)
class ProtocolSettings(Settings):
    seed: int = always_signed(0)
    methods: tuple[MethodLike, ...] = ()
    trials: int = always_signed(5)
    train_rows: int | None = None
    bank: float | None = None

    def __post_init__(self) -> None:
        require_within("trials", self.trials, 1, MAX_TRIALS)


@dataclass(frozen=True, kw_only=True)
class ProtocolResult:
    """Hold one method's results in a protocol, averaged over the trials.

    Attributes
    ----------
    source : str
        The name of the input.
    method : str
        The method as you named it.
    spec : str
        The method with the value of every parameter.
    trials : int
        The number of trials.
    metrics : dict of str to float or None
        The mean of each metric over the trials, or None where it is undefined.
    stderr : dict of str to float or None
        The standard error of each mean, or None with fewer than two trials.
    """

    source: str
    method: str
    spec: str
    trials: int
    metrics: dict[str, float | None]
    stderr: dict[str, float | None]

    def spread(self, metric: str) -> float | None:
        """Return the standard error of a metric, which tables show beside its mean.

        Parameters
        ----------
        metric : str
            A key of `metrics`.

        Returns
        -------
        float or None
            The standard error, or None with fewer than two trials.
        """
        return self.stderr[metric]


def summary(trials: Sequence[Mapping[str, float | None]]) -> dict[str, Any]:
    """The `trials`, `metrics` and `stderr` of a result. One trial has no standard error."""
    series = {k: [t[k] for t in trials if t[k] is not None] for k in trials[0]}
    arrays = {key: np.array(values, float) for key, values in series.items()}
    return {
        "trials": len(trials),
        "metrics": {k: float(v.mean()) if len(v) else None for k, v in arrays.items()},
        "stderr": {
            k: float(v.std(ddof=1) / len(v) ** 0.5) if len(v) > 1 else None
            for k, v in arrays.items()
        },
    }


def held_out(rows: Rows, share: float, random: np.random.Generator) -> Array:
    """Mask a random share of each class. Where it can, a class keeps a unit on each side."""
    classes = members(rows.labels)
    return holdout_by_class(rows.units, classes, lambda count: max(round(share * count), 1), random)


class ClassSplitExperiment:
    """One input's training and test rows, the classifiers to try, and the report's notes."""

    def __init__(
        self, source: Run | TableLike, settings: ProtocolSettings, defaults: Sequence[str]
    ) -> None:
        self.settings = settings
        self.seed = settings.seed
        self.run = open_run(source, bank=settings.bank)
        self.run.note_unused("keep_outputs")
        self.random = np.random.default_rng(self.seed)
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        chosen = settings.methods
        distinct = distinct_methods(chain.from_iterable(map(sweep_members, chosen or defaults)))
        requests = labelled_apart(method_request(method, bool(chosen)) for method in distinct)
        self.requests = [self._as_classifier(request) for request in requests]
        self.train, self.test = self._split(settings.train_rows)
        repeats = same_vectors(fingerprints(self.test.features), fingerprints(self.train.features))
        if repeats is not None and repeats.any():
            self.run.caveat(
                f"{repeats.sum():,} of the {len(repeats):,} test rows are also training rows, "
                "so every classifier looks better than it is."
            )
        self.classes = np.intersect1d(self.train.labels, self.test.labels)
        if lost := len(np.union1d(self.train.labels, self.test.labels)) - len(self.classes):
            self.notes.append(f"{lost} classes lack training or test rows, and are left out.")

    def _as_classifier(self, request: Request) -> Request:
        if request.is_own_code and request.formula.prediction is None:
            self.notes.append(
                f"{request.label} has no classify method, so each row is given the class whose "
                "mean is nearest."
            )
            return request._replace(formula=with_class_prediction(request.formula))
        if not request.is_own_code and not classifies_alone(request.formula):
            raise InputError(
                f"{request.label} cannot be retrained on some of the classes. Use a "
                f"classifier of your own, or one of these: {', '.join(classifier_names())}."
            )
        return request

    def _read(self, split: str) -> Rows:
        for column in ("features", "label"):
            if reason := self.run.why_unavailable((split, column)):
                raise InputError(f"{reason}.")
        session = Session(self.run)
        node = collect(split, FEATURES)
        session.compute([node])
        if isinstance(session.values[node], InputError):
            raise session.values[node]
        rows = self.run.rows(split)
        return Rows(session.values[node], rows.labels, rows.units)

    def _split(self, train_rows: int | None) -> tuple[Rows, Rows]:
        judged = labelled_rows(self.run)
        if judged.unknown.all():
            raise InputError(f"{self.run.name} has no rows with a class label. Add some.")
        if judged.unknown.any():
            self.notes.append(f"{judged.unknown.sum():,} rows marked unknown are left out.")
        self.run = self.run.judging(judged.where(~judged.unknown))
        rows = self._read(EVALUATED)
        if self.run.has("train"):
            if train_rows is not None:
                raise InputError(
                    "`--train-rows` divides a single file, but this input already has a train "
                    "split. Leave the option out."
                )
            self.run.require_one_model([(EVALUATED, "features"), ("train", "features")])
            seen = same_units(self.run.rows(EVALUATED), self.run.rows("train"))
            return self._read("train"), self._unseen(rows, seen)
        if train_rows is None:
            self.notes.append(f"a random {HELD_OUT_SHARE:.0%} of each class is the test set.")
            is_test = held_out(rows, HELD_OUT_SHARE, self.random)
        else:
            require_within("train-rows", train_rows, 1, len(rows.labels) - 1)
            is_test = np.arange(len(rows.labels)) >= train_rows
        train, test = rows.take(~is_test), rows.take(is_test)
        return train, self._unseen(test, np.isin(test.units, train.units))

    def _unseen(self, test: Rows, seen: Array) -> Rows:
        """The test rows, less those whose unit has training rows too."""
        if seen.all():
            raise InputError(
                f"{self.run.name} has no test rows that are independent of the training rows, "
                "going by `--group` or by repeated ids. Add test rows with other groups or ids."
            )
        if seen.any():
            self.notes.append(
                f"{seen.sum():,} test rows are left out, because they share a group or id with "
                "training rows."
            )
        return test.take(~seen) if seen.any() else test

    def require_classes(self, needed: int, purpose: str) -> None:
        if len(self.classes) < needed:
            raise InputError(
                f"{purpose} needs {needed} classes with training and test rows, and "
                f"{self.run.name} has {len(self.classes)}. Ask for fewer, or add classes."
            )

    def score_variants(
        self,
        train: Rows,
        test: Rows,
        requests: Sequence[Request],
        variants: Sequence[Slots | None],
        given: Mapping[Node, Any],
    ) -> dict[str, list[MethodScores]]:
        """Fit each method once on `train`, and score `test` once for each variant.

        A variant replaces parts of the formula, such as the class means, with nodes whose values
        are in `given`.
        """
        classes = np.unique(train.labels)
        names = np.array([str(self.run.classes.names[label]) for label in classes])
        tables = {
            "train": {"features": train.features, "label": classes.searchsorted(train.labels)},
            EVALUATED: {"features": test.features},
        }
        scoring = ScoringPlan(ArrayRun(tables, names, self.run.bank), given, self.seed)
        jobs = {r.label: [scoring.plan(r, slots) for slots in variants] for r in requests}
        scoring.compute(allow_none=True)
        self.notes = unique([*self.notes, *scoring.notes()])
        self.skipped = unique([*self.skipped, *scoring.skipped])
        lost = {skip.method for skip in self.skipped}
        self.requests = [request for request in self.requests if request.label not in lost]
        if not self.requests:
            raise InputError(f"no method can run: {self.skipped[0].reason}.")
        return {
            label: [scored for job in method_jobs if (scored := scoring.scored(job))]
            for label, method_jobs in jobs.items()
            if label not in lost
        }

    def classify(
        self, train: Rows, test: Rows, requests: Sequence[Request]
    ) -> dict[str, MethodScores]:
        """Each method's scores, with predictions numbered as this input's classes."""
        classes = np.unique(train.labels)
        scores = self.score_variants(train, test, requests, [None], {})
        return {
            label: scored._replace(prediction=classes[scored.prediction])
            for label, (scored,) in scores.items()
        }

    def validated_thresholds(self, train: Rows, requests: Sequence[Request]) -> dict[str, float]:
        """Choose each method's threshold by hiding a third of the classes at a time as unknown."""
        random = np.random.default_rng([self.seed, *np.unique(train.labels)])
        classes = random.permutation(np.unique(train.labels))
        is_held = held_out(train, HELD_OUT_SHARE, random)
        if not is_held.any():
            raise InputError(
                "no class has two independent training rows, so none can be held out to choose a "
                "threshold. Add training rows."
            )
        fitting, held = train.take(~is_held), train.take(is_held)
        thresholds: dict[str, list[float]] = {}
        for hidden in np.array_split(classes, 3) if len(classes) >= 3 else [classes[:0]]:
            seen = fitting.of(np.setdiff1d(classes, hidden))
            for label, scored in self.classify(seen, held, requests).items():
                threshold = best_threshold(scored.uncertainty, np.isin(held.labels, hidden))
                thresholds.setdefault(label, []).append(threshold)
        return {label: float(np.mean(by_fold)) for label, by_fold in thresholds.items()}

    def report(self, command: str, results: list[Row], **worked_out: Any) -> Report[Row]:
        """`worked_out` has the value of each setting whose default depends on the input."""
        signed = signature(command, [self.run.source], replace(self.settings, **worked_out))
        notes = unique([*self.run.notes, *self.notes])
        return Report(command, signed, results, self.skipped, notes, caveats=self.run.caveats)


def steps_up_to(most: int, count: int) -> list[int]:
    """From 0 to `most`, in at most `count` even steps."""
    return unique(np.linspace(0, most, count + 1).round().astype(int).tolist())
