"""One search of a problem, by Foldwise or by Optuna. Each returns the configurations in order."""

from collections.abc import Callable, Sequence
from typing import Any

Config = dict[str, Any]
Objective = Callable[[Config], Sequence[float] | None]

OPTUNA_SAMPLERS = {"optuna_tpe": "TPESampler", "optuna_gp": "GPSampler"}


def foldwise_search(
    algorithm: str,
    space: dict[str, Any],
    objective: Objective,
    seed: int,
    trials: int,
    parallel: int = 1,
    **options: Any,
) -> list[Config]:
    """With `parallel` trials running, the oldest ends before the next is asked for."""
    from foldwise.search_spaces.free_space import parse_free_space
    from foldwise.search_spaces.samplers import make_sampler

    sampler = make_sampler(algorithm, parse_free_space(space), seed, n_trials=trials, **options)
    configs: list[Config] = []
    while len(configs) < trials:
        if len(configs) >= parallel:
            sampler.tell(configs[-parallel], objective(configs[-parallel]))
        config = sampler.ask()
        assert config is not None
        configs.append(config)
    return configs


def optuna_search(
    algorithm: str,
    space: dict[str, Any],
    objective: Objective,
    seed: int,
    trials: int,
    n_objectives: int = 1,
) -> list[Config]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = getattr(optuna.samplers, OPTUNA_SAMPLERS[algorithm])(seed=seed)
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * n_objectives)
    configs = []
    for _ in range(trials):
        trial = study.ask()
        configs.append(_suggest(trial, space))
        if (losses := objective(configs[-1])) is None:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        else:
            study.tell(trial, losses)
    return configs


def _suggest(trial: Any, space: dict[str, Any]) -> Config:
    config: Config = {}
    for name, entry in space.items():
        entry = {"choice": entry} if isinstance(entry, list) else dict(entry)
        when = {n: v if isinstance(v, list) else [v] for n, v in entry.pop("when", {}).items()}
        if not all(config.get(other) in values for other, values in when.items()):
            continue
        ((kind, values),) = entry.items()
        if kind != "choice":
            suggest = trial.suggest_int if kind.endswith("int") else trial.suggest_float
            config[name] = suggest(name, *values, log=kind.startswith("log"))
        elif isinstance(values[0], str | bool):
            config[name] = trial.suggest_categorical(name, values)
        else:
            # Optuna's best form for a list of numbers, since it keeps their order.
            config[name] = values[trial.suggest_int(name, 0, len(values) - 1)]
    return config
