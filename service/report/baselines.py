"""Comparing a model with its baselines, for the result's warning and for the report."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..schemas.responses import Estimate

NAMES = {"constant": "a constant guess", "linear": "a linear model", "trees": "boosted trees"}


@dataclass(frozen=True)
class BaselineComparison:
    name: str
    score: float
    baseline_wins: bool
    is_significant: bool  # whether its score lies outside the interval of the model's estimate

    @property
    def verdict(self) -> str:
        """Completes the sentence: the model is ... this baseline."""
        if not self.is_significant:
            return "about the same as"
        return "worse than" if self.baseline_wins else "better than"


def compare_with_baselines(
    model: Estimate, baselines: Mapping[str, Estimate] | None, sign: float
) -> dict[str, BaselineComparison]:
    """`sign` is 1 if lower scores are better, and -1 if higher ones are."""
    return {
        key: BaselineComparison(
            NAMES[key],
            each.value,
            baseline_wins=sign * each.value < sign * model.value,
            is_significant=not model.low <= each.value <= model.high,
        )
        for key, each in (baselines or {}).items()
    }
