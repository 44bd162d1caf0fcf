"""The columns and conventions of other benchmarks' tables."""

from collections.abc import Iterable, Iterator, Sequence

from uosr_cli.errors import InputError
from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.scorers.catalogue import OPENOOD_SETTINGS

# Each preset's metrics, with its headings.
PRESETS = {
    "openood": {
        "frr95_osr": "FPR95",
        "auroc_osr": "AUROC",
        "aupr_in": "AUPR_IN",
        "aupr_out": "AUPR_OUT",
        "accuracy": "ID ACC",
    }
}
_USUAL_METRICS = ("aurc", "auroc_uosr")


def headings_of(metrics: Sequence[str], preset: str | None) -> dict[str, str]:
    """The heading of each metric that a table shows."""
    if preset is not None and preset.lower() not in PRESETS:
        raise InputError(f"there is no preset '{preset}'. Use {', '.join(PRESETS)}.")
    preset_headings = PRESETS[preset.lower()] if preset else {}
    keys = [*preset_headings, *map(metric_key, metrics)] or _USUAL_METRICS
    return {key: preset_headings.get(key) or METRICS[key].title for key in keys}


def openood_notes(untuned_methods: Iterable[str]) -> Iterator[str]:
    """Say which of these methods ran with a default of ours that is not OpenOOD's."""
    if differing := [name for name in unique(untuned_methods) if name in OPENOOD_SETTINGS]:
        theirs = ", ".join(f"-m {name}:{OPENOOD_SETTINGS[name]}" for name in differing)
        yield (
            f"uosr's defaults for {', '.join(differing)} are not OpenOOD's. OpenOOD starts from "
            f"{theirs}, and tunes most methods as --tune auroc_osr does."
        )
