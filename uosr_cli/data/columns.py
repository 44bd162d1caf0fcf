"""Which columns play which role, going by their names."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from uosr_cli.errors import InputError
from uosr_cli.vocabulary import VERDICT

FORMAT_COLUMN = "uosr_format"
BLANK_LABEL_COLUMN = "uosr_blank_label"  # marks the rows that only a blank label made unknown
SCORE_PREFIX = "uncertainty"

# For each role: its usual names, and names that count only when none of those is present.
ROLE_NAMES = {
    "logits": (
        "logits logit rawprediction raw_prediction y_logits pred_logits",
        "log_probs logprobs log_prob log_softmax decision_function",
    ),
    "probs": (
        "probs prob probabilities probability proba probas softmax y_prob y_probs y_proba "
        "pred_probs pred_proba predict_proba",
        "",
    ),
    "features": ("features feature feats feat embeddings embedding embs emb embeds", "f x"),
    "label": (
        "label labels target targets y_true true_label label_id label_ids ground_truth gt",
        "y class class_id true_class",
    ),
    "prediction": (
        "prediction predictions pred preds y_pred y_hat predicted predicted_label pred_label "
        "predicted_class pred_class prediction_label predict",
        "",
    ),
    "confidence": (
        "confidence conf confidences prediction_score pred_score pred_conf pred_confidence "
        "prediction_confidence max_prob max_probability top1_prob",
        "",
    ),
    VERDICT: ("correct is_correct", ""),
    "mask": ("attention_mask token_mask mask", ""),
    "is_ood": ("is_ood isood is_unknown", "ood"),
    "id": ("id", "ids sample_id image_id row_id uid"),
    "group": ("", ""),
    "split": ("split", ""),
    "ood_set": ("ood_set", ""),
}
_WIDE_ROLES = ("logits", "probs", "features", "label", "prediction")
_NUMBERED = re.compile(r"(.*?)_?([0-9]{1,9})")
_ALL_NAMES = {name for names in ROLE_NAMES.values() for name in " ".join(names).split()}

# The columns that together could play a role: one column, or several such as logit_0 and logit_1.
Reading: TypeAlias = tuple[str, ...]


def simplified(name: str) -> str:
    return re.sub(r"[\s\-._\[\]()]+", "_", name.strip().lower()).strip("_")


def _stem(name: str) -> str | None:
    numbered = _NUMBERED.fullmatch(simplified(name))
    return numbered[1] if numbered else None


def is_known_column(name: str, extra: Sequence[str] = ()) -> bool:
    """Whether a cell of a text file reads like a column name, which marks the header."""
    simple = simplified(name)
    return bool(simple) and (
        any(key in _ALL_NAMES or key in extra for key in (simple, _stem(name)))
        or re.fullmatch(rf"{SCORE_PREFIX}(_[\w:=]+)?", simple) is not None
    )


class Columns:
    """The readings of each role. Several readings of one role must agree on every row."""

    def __init__(self, table: str, names: Sequence[str], chosen: Mapping[str, str]) -> None:
        self._table, self.names = table, list(names)
        self._plain: dict[str, list[str]] = {}
        self._numbered: dict[str, list[tuple[int, str]]] = {}
        for name in names:
            self._plain.setdefault(simplified(name), []).append(name)
            if numbered := _NUMBERED.fullmatch(simplified(name)):
                self._numbered.setdefault(numbered[1], []).append((int(numbered[2]), name))
        self.roles: dict[str, list[Reading]] = {}
        self.consumed: set[str] = set()  # the columns from which others are worked out
        # A gap in a role's numbered columns is raised later, unless the numbers are class names.
        self.gaps: dict[str, InputError] = {}
        self.chosen = {role for role, name in chosen.items() if self._choose(role, name)}
        taken = {name for readings in self.roles.values() for name in readings[0]}
        for role, tiers in ROLE_NAMES.items():
            if role in self.chosen:
                continue
            for tier in tiers:
                named = (r for key in tier.split() for r in self._readings(key, role))
                if free := [reading for reading in named if taken.isdisjoint(reading)]:
                    self.roles[role] = free[:1] if role in ("id", "confidence") else free
                    break
        if "probs" in self.chosen and "logits" not in self.chosen and "probs" in self.roles:
            self.roles.pop("logits", None)
        if VERDICT in self.roles and "label" in self.roles:
            del self.roles["label" if VERDICT in self.chosen else VERDICT]
        self.scores = {
            name.strip()[len(SCORE_PREFIX) + 1 :].strip() or SCORE_PREFIX: self.single(name)
            for name in names
            if re.fullmatch(rf"{SCORE_PREFIX}([_ -].+)?", name.strip(), re.IGNORECASE)
        }

    def _choose(self, role: str, name: str) -> bool:
        """Apply --column ROLE=NAME. A table that lacks the column falls back on usual names."""
        if not name:
            return True
        exact: list[Reading] = [(self.single(name),)] if name in self.names else []
        readings = exact or self._readings(simplified(name), role)
        if not readings and "," in name and all(map(self.find, name.split(","))):
            readings = [tuple(str(self.find(part)) for part in name.split(","))]
        if readings:
            self.roles[role] = readings
        return bool(readings)

    def _readings(self, key: str, role: str) -> list[Reading]:
        readings: list[Reading] = [(self.single(name),) for name in self._plain.get(key, ())]
        numbered = sorted(self._numbered.get(key, ()))
        if role in _WIDE_ROLES and numbered and not (readings and len(numbered) == 1):
            first = min(numbered[0][0], 1)
            for expected, (number, name) in enumerate(numbered, first):
                if number != expected:
                    fault = f"is missing before '{name}'" if number > expected else "occurs twice"
                    self.gaps[role] = InputError(
                        f"{self._table}: among the numbered '{key}' columns, number "
                        f"{min(number, expected)} {fault}. Number them without gaps, or list "
                        f"them with `--column {role}=A,B,C`."
                    )
                    return readings
            readings.append(tuple(name for _, name in numbered))
        return readings

    def single(self, name: str) -> str:
        """The name itself, after checking that only one column has it."""
        if self._plain[simplified(name)].count(name) > 1:
            raise InputError(f"{self._table} has two columns named '{name}'. Rename or drop one.")
        return name

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        matches = self._plain.get(simplified(name), [])
        column = name if name in matches else matches[0] if len(matches) == 1 else None
        return column and self.single(column)

    def add(self, name: str) -> None:
        """Make a computed column known by its name."""
        self._plain[simplified(name)] = [name]

    def unused(self) -> list[str]:
        taken = {
            name for readings in self.roles.values() for reading in readings for name in reading
        }
        taken |= self.consumed
        return [
            name for name in self.names if name not in taken and name not in self.scores.values()
        ]

    def release(self, names: Collection[str]) -> None:
        """Take these columns out of whatever roles their names gave them."""
        self.consumed |= set(names)
        for role, readings in list(self.roles.items()):
            self.roles[role] = [reading for reading in readings if reading[0] not in names]
            if not self.roles[role]:
                del self.roles[role]

    def numbered_from_one(self, role: str) -> bool:
        reading = self.roles[role][0]
        return len(reading) > 1 and re.search(r"(?<!\d)0*1\W*$", reading[0]) is not None

    def describe(self, role: str) -> str:
        reading = self.roles[role][0]
        return reading[0] if len(reading) == 1 else f"{reading[0]} to {reading[-1]}"
