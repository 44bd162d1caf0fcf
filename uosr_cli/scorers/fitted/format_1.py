"""Migrates rejectors of format 1, which numbered their arrays instead of naming them.

These tables describe files that already exist. Do not update them when a method changes.
"""

from typing import Any

from uosr_cli.vocabulary import EVALUATED

_FEW_SHOT = "bank k references reference_k"
_ENERGY = "weight last_layer.bias"
_RESIDUAL = "minor residual_spread.mean residual_spread.std"
_L1_NORM = "l1-norm_spread.mean l1-norm_spread.std"
_KNN = "bank k knn_spread.mean knn_spread.std"
_LIKE = "like_references.weights like_references.bias"
_UNLIKE = "unlike_references.weights unlike_references.bias wrong.weights wrong.bias"
_CUES = (
    "bank k train_labels geometry.mean geometry.within geometry.centres geometry.empty "
    "geometry.overall"
)
_KERNEL = (
    "geometry.mean geometry.within reference_directions known.gamma ridge.weights known.rows "
    "ridge.known_weights geometry.overall prototypes.directions bank k train_labels "
    "geometry.centres geometry.empty"
)


def _gaussians(name: str) -> str:
    return f"{name}.mean {name}.axes {name}.centres {name}.empty"


# The names of a method's arrays, in order, for each branch that it could take.
_ORDERS = {
    "temperature": ["temperature"],
    "p-norm": ["q"],
    "kl-matching": ["log_templates"],
    "mahalanobis": [_gaussians("gaussians")],
    "rmd": [f"{_gaussians('gaussians')} background.mean background.axes"],
    "gmm": ["gaussians"],
    "knn": ["bank k"],
    "nnguide": ["bank k train_energies"],
    "relation": ["bank train_probs"],
    "trust": ["class_bank unused"],
    "gradnorm": ["uniform"],
    "she": ["patterns class_names"],
    "fdbd": ["inverse_gaps feature_mean"],
    "nci": ["last_layer.weight feature_mean"],
    "residual": ["minor"],
    "vim": ["alpha minor"],
    "neco": ["train.mean train.scale major_axes"],
    "pnml": ["inverse_root last_layer.weight last_layer.bias"],
    "react": [f"limit {_ENERGY}"],
    "vra": [f"low high {_ENERGY}"],
    **{name: [_ENERGY] for name in ("ash", "scale", "dice")},
    "sirc": [_RESIDUAL, _L1_NORM, _KNN, f"{_RESIDUAL} {_L1_NORM} {_KNN}"],
    "scod": [
        "density_ratio.slope bank k density_ratio.intercept",
        "density_ratio.slope density_ratio.intercept",
    ],
    "delta-knn": ["bank correct_k correct_rows wrong_k wrong_rows"],
    "delta-mds": [f"{_gaussians('correct')} {_gaussians('wrong')}"],
    "posterior": [
        f"{_KERNEL} {_LIKE} {_UNLIKE}",
        *(f"{cues} {like} {_UNLIKE}" for cues in (_CUES, "bank k", "") for like in (_LIKE, "")),
    ],
    **{name: [_FEW_SHOT] for name in ("fs-knn", "fs-knn-sum", "fs-knn-product")},
    "fs-knns": [f"{_FEW_SHOT} lambda"],
    "fs-sirc": [f"{_FEW_SHOT} u1_spread.mean u1_spread.std"],
    "ssd": ["train_gaussian reference_gaussian"],
    **{name: ["head.weight head.bias"] for name in ("bce-head", "tcp-head", "lc-head")},
    "oe-head": ["layer.weight layer.bias"],
    "openmax": ["mean_logits tails"],
    "nn-cap": ["class_bank"],
    **{name: [_gaussians("prototypes")] for name in ("ncm", "nno")},
    "pi-svm": [f"machines inclusion.tails {priors} train.classes" for priors in ("", "log_priors")],
    "pi-osvm": ["machines one_class.tails train.classes"],
    "w-svm": [
        "machines inclusion.tails rest.tails one_class_machines one_class.tails train.classes"
    ],
    "ssvm": ["machines train.classes"],
    "one-vs-set": ["slabs train.classes"],
}


# Parameters that a method has gained since, at the values that it then had built in.
_BUILT_IN = {"posterior": "novel_share=0.02", "vra": "below=clip", "neco": "max_logit=false"}


def _names(method: str, keys: list[str]) -> list[str]:
    """Name a file's arrays. Branches differ in their number of arrays, or in holding the bank."""
    has_bank = any(key.endswith("-train") for key in keys)
    for order in map(str.split, _ORDERS.get(method, []) if keys else [""]):
        if len(order) == len(keys) and ("bank" in order) == has_bank:
            return order
    raise ValueError(f"its arrays are not those of {method}")


def migrated(description: dict[str, Any]) -> dict[str, Any]:
    old = description["state"]
    keys = sorted(old, key=lambda key: int(key.partition("-")[0]))
    state: dict[str, Any] = {}
    method = description["method"].partition(":")[0]
    for name, key in zip(_names(method, keys), keys):
        if "entries" in old[key]:
            state |= {f"{name}.{k}": v for k, v in old[key]["entries"].items() if k != "note"}
        elif name != "unused":
            state[name] = old[key]
    available = [[EVALUATED if s == "judged" else s, c] for s, c in description["available"]]
    return description | {
        "method": ",".join(filter(None, [description["method"], _BUILT_IN.get(method)])),
        "state": state,
        "available": available,
        "classes_are_certain": True,
        "trusts_logits": False,
        "kept_outputs": None,
        "whole": 1,
        "probed": False,
    }
