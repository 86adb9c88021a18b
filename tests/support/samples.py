"""Small tables with known structure."""

import numpy as np
import polars as pl


def loans(rows=400, seed=0):
    """Numbers and categories with blanks; `repaid`, `grade` and `amount` depend on them."""
    random = np.random.default_rng(seed)
    income, age, noise = random.normal(size=(3, rows))
    region = random.choice(["north", "south", "east"], rows)
    signal = income - 0.8 * age + 1.2 * (region == "north")
    return pl.DataFrame(
        {
            "income": (40_000 + 9_000 * income).round(2),
            "age": pl.Series((45 + 10 * age).round(1)).scatter(range(0, rows, 17), None),
            "region": pl.Series(region).scatter(range(0, rows, 23), None),
            "repaid": np.where(signal + 0.5 * noise > 0.3, "yes", "no"),
            "grade": 10 * (1 + np.digitize(signal + 0.3 * noise, [-0.5, 1])),
            "amount": (5_000 + 1_000 * (signal + 0.3 * noise)).round(2),
        }
    )


TARGETS = ("repaid", "grade", "amount")


def only(target):
    """The job fields that predict one target without sight of the others."""
    return {"target": target, "columns": {t: {"drop": True} for t in TARGETS if t != target}}


QUICK = {
    "space": {"units": 16, "layers": 1, "epochs": 15, "learning_rate": [0.03, 0.01]},
    "validation": {"folds": 4},
    "baselines": False,
}
# Trains until it is cancelled.
ENDLESS = {
    "space": {
        "units": 16,
        "layers": 1,
        "epochs": 1_000_000,
        "patience": None,
        "l2": [0, 1e-6, 1e-5],
    },
    "validation": {"folds": 3},
    "scheduler": "none",
    "baselines": False,
}
