"""How good a configuration each search algorithm finds, beside Optuna's, and how quickly it asks.

Usage: python benchmarks/samplers.py [PART ...] [--seeds 20] [--cache FOLDER]
The parts are tables, others, parallel, objectives, warm and speed; the default is all of them.
Needs the `benchmarks` extra. Optuna's searches take most of the time, and --cache keeps them.

A search is scored by the best configuration that it has tried, going by its true loss, which the
search never sees. Each figure is a geometric mean over problems and seeds. Lower is better.
"""

import argparse
import functools
import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from search_problems import FAMILIES, FORMULAS, Config, Table, problem
from search_runs import OPTUNA_SAMPLERS, Objective, foldwise_search, optuna_search

from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.pareto import hypervolume, pareto_front
from foldwise.search_spaces.samplers import EarlierTrial, make_sampler

BUDGETS = (25, 33, 50, 100)
HPOLIB = FAMILIES["hpolib"]


def objective(name: str, seed: int, with_size: bool = False) -> Objective:
    target, random = problem(name), np.random.default_rng(seed)

    def losses(config: Config) -> list[float] | None:
        if (loss := target.loss(config, random)) is None:
            return None
        return [loss, float(target.sizes[target.row(config)])] if with_size else [loss]

    return losses


class Benchmark:
    def __init__(self, seeds: int, cache: Path | None) -> None:
        self._seeds, self._cache = range(seeds), cache
        self._plain_search = functools.cache(self._search)

    def tables(self) -> None:
        for family in ("hpolib", "nasbench"):
            heading(f"{family}, rank after this many trials", BUDGETS)
            for algorithm in ("random", "tpe", "optuna_tpe", "optuna_gp", "auto"):
                row(algorithm, self._plain_scores(algorithm, FAMILIES[family], BUDGETS))

    def others(self) -> None:
        heading("Rank or regret", [f"{a} at {n}" for a in ("optuna_tpe", "auto") for n in BUDGETS])
        groups = {name: [name] for name in (*FAMILIES["hpobench"], *FORMULAS)}
        groups |= {f"all {family}": FAMILIES[family] for family in ("hpobench", "formulas")}
        for label, names in groups.items():
            scores = [self._plain_scores(each, names, BUDGETS) for each in ("optuna_tpe", "auto")]
            row(label, np.concatenate(scores))

    def parallel(self) -> None:
        budgets = BUDGETS[:-1]
        longer = [math.ceil(1.3 * budget) for budget in budgets]
        eight = functools.partial(self._search, "auto", trials=longer[-1], parallel=8)
        for family in ("hpolib", "nasbench"):
            heading(
                f"{family}, rank", [f"{a} or {b}" for a, b in zip(budgets, longer, strict=True)]
            )
            row("one at a time", self._plain_scores("auto", FAMILIES[family], budgets))
            row("eight, 1.3 times the trials", self._scores(eight, FAMILIES[family], longer))

    def objectives(self) -> None:
        heading("hpolib, loss against size, share of the best hypervolume", list(SCALES))
        for algorithm, trials in (("optuna_tpe", 100), ("tpe", 50), ("auto", 50)):
            shares = [
                hypervolume_shares(name, self._search(algorithm, name, seed, trials, 2))
                for name in HPOLIB
                for seed in self._seeds
            ]
            row(f"{algorithm} at {trials}", np.mean(shares, axis=0), digits=5)

    def warm(self) -> None:
        budgets = (1, 3, 8, 11, 17, 25, 33, 43, 50, 65)
        heading("hpolib, rank after this many trials", budgets)
        row("cold", self._plain_scores("auto", HPOLIB, budgets))
        for label, sign in (("from another table", 1), ("from one with its losses negated", -1)):

            def search(name: str, seed: int, sign: int = sign) -> list[Config]:
                other = [each for each in HPOLIB if each != name][seed % 3]
                earlier = earlier_job(other, seed // 3, sign)
                return self._search("auto", name, seed, budgets[-1], warm_start=earlier)

            row(label, self._scores(search, HPOLIB, budgets))

    def speed(self) -> None:
        counts = (100, 5000)
        heading("Median ms for ask and tell, after this many trials", counts)
        for algorithm, name, n_objectives in (
            ("auto", HPOLIB[0], 1),
            ("auto", HPOLIB[0], 2),
            ("auto", "network", 1),
            ("auto", "ellipsoid50", 1),
            ("tpe", HPOLIB[0], 1),
            ("random", HPOLIB[0], 1),
        ):
            times = [milliseconds(algorithm, name, n_objectives, count) for count in counts]
            row(f"{algorithm}, {name}, {n_objectives} objective(s)", times)

    def _plain_scores(
        self, algorithm: str, names: Sequence[str], budgets: Sequence[int]
    ) -> np.ndarray:
        return self._scores(functools.partial(self._plain_search, algorithm), names, budgets)

    def _scores(
        self, search: Callable[..., list[Config]], names: Sequence[str], budgets: Sequence[int]
    ) -> np.ndarray:
        best_so_far = [
            np.minimum.accumulate([problem(name).score(each) for each in search(name, seed)])
            for name in names
            for seed in self._seeds
        ]
        return np.exp(np.log(best_so_far).mean(axis=0))[np.subtract(budgets, 1)]

    def _search(
        self,
        algorithm: str,
        name: str,
        seed: int,
        trials: int = BUDGETS[-1],
        n_objectives: int = 1,
        **options: Any,
    ) -> list[Config]:
        losses = objective(name, seed, with_size=n_objectives > 1)
        arguments = (algorithm, problem(name).space, losses, seed, trials)
        if algorithm not in OPTUNA_SAMPLERS:
            return foldwise_search(*arguments, n_objectives=n_objectives, **options)
        file = self._cache and self._cache / f"{algorithm}-{name}-{n_objectives}-{seed}.json"
        if file and file.exists():
            return json.loads(file.read_text())
        configs = optuna_search(*arguments, n_objectives)
        if file:
            file.write_text(json.dumps(configs))
        return configs


@functools.cache
def earlier_job(name: str, seed: int, sign: int) -> list[EarlierTrial]:
    """100 trials of `auto`. With the sign -1, it has looked for the worst configuration."""
    losses, trials = objective(name, 1000 + seed), []

    def recorded(config: Config) -> list[float]:
        trials.append((config, [sign * losses(config)[0]]))
        return trials[-1][1]

    foldwise_search("auto", problem(name).space, recorded, 1000 + seed, 101)
    return trials


# A hypervolume depends on the objectives' scales and on its reference point, so here are four.
SCALES = {
    "plain, to the worst": (False, False),
    "log, to the worst": (True, False),
    "plain, to the front's ends": (False, True),
    "log, to the front's ends": (True, True),
}


@functools.cache
def scaled_table(name: str, is_log: bool, ends_at_front: bool) -> tuple[np.ndarray, float]:
    """Every configuration's objectives, from 0 at the best, and the hypervolume of them all."""
    table = problem(name)
    losses = np.c_[table.means, table.sizes]
    losses = np.log(losses) if is_log else losses
    losses -= losses.min(axis=0)
    losses /= (losses[pareto_front(losses)] if ends_at_front else losses).max(axis=0)
    return losses, hypervolume(losses, [1.1, 1.1])


def hypervolume_shares(name: str, configs: list[Config]) -> list[float]:
    table = problem(name)
    assert isinstance(table, Table)
    rows = [table.row(config) for config in configs]
    scaled = (scaled_table(name, *scale) for scale in SCALES.values())
    return [hypervolume(losses[rows], [1.1, 1.1]) / best for losses, best in scaled]


def milliseconds(algorithm: str, name: str, n_objectives: int, count: int) -> float:
    """Of 30 trials, after random ones have been replayed."""
    space, losses = parse_free_space(problem(name).space), objective(name, 0, n_objectives > 1)
    sampler = make_sampler(algorithm, space, 0, n_objectives=n_objectives)
    earlier, seconds = make_sampler("random", space, 1), []
    for _ in range(count):
        config = earlier.ask()
        sampler.tell(config, losses(config))
    for _ in range(30):
        start = time.perf_counter()
        config = sampler.ask()
        sampler.tell(config, losses(config))
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def heading(title: str, columns: Sequence[object]) -> None:
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n{'|---' * (len(columns) + 1)}|")


def row(label: str, figures: Iterable[float], digits: int = 3) -> None:
    cells = (f"{x:,.0f}" if x >= 1000 else f"{x:.{digits}g}" for x in figures)
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = ["tables", "others", "parallel", "objectives", "warm", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"{', '.join(unknown)}: the parts are {', '.join(parts)}")
    if given.cache:
        given.cache.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(given.seeds, given.cache)
    for part in given.parts:
        getattr(benchmark, part)()
