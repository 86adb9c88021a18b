"""Losses on the scale that a model is fitted on."""

import numpy as np


def warp(losses: np.ndarray, quantile: float) -> np.ndarray:
    """Standardised log(loss - lowest + c), where c reaches from the lowest loss to the quantile.

    Losses have a long tail of bad trials. Fitted on their own scale, a model explains that tail and
    cannot tell the good trials apart. The result does not depend on the losses' unit or offset.
    """
    # Dividing first keeps the difference of two huge losses finite.
    gaps = losses / (np.abs(losses).max() or 1)
    gaps -= gaps.min()
    if not gaps.any():
        return gaps
    logs = np.log(gaps + (np.quantile(gaps, quantile) or gaps[gaps > 0].min()))
    # Tukey's far fence, for a diverged trial whose loss is 1e30.
    low, high = np.quantile(logs, [0.25, 0.75])
    logs = logs.clip(max=high + 3 * max(high - low, 1))
    return (logs - logs.mean()) / logs.std()
