"""A command as the objective: hyperparameters fill its arguments, and its output gives values."""

import ast
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Invalid
from ..schemas.studies import LeasedTrial, Report, Tell
from .process import ChildProcess, TrialRun

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LONE_PLACEHOLDER = re.compile(r"(?:[\w.-]+=)?\{([\w.-]+)\}")
OPTION = re.compile(r"--?[^\W\d][\w.-]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Not the start of 1,234 or 1.2M, which would be misread.
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)(?![.,]?\d|\.?\w)"
# A command that prints faster than its reports are stored has them thinned to this many at a time.
MAX_REPORTS_PER_BATCH = 100


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    names: tuple[str, ...]  # of the hyperparameters
    objectives: tuple[str, ...]
    pattern: str | None  # with a named group for each objective, instead of the usual forms
    cwd: str
    environment: Mapping[str, str] | None  # None for that of the process that runs it
    flags: tuple[str, ...] = ()  # the hyperparameters whose values are options, such as --nesterov

    def check(self) -> None:
        """Refuse what would fail every trial alike."""
        program = self.arguments[0]
        if not _PLACEHOLDER.search(program) and not shutil.which(program):
            raise Invalid(f"The program {program!r} was not found, or is not executable.")
        for argument in self.arguments:
            if (lone := _LONE_PLACEHOLDER.fullmatch(argument)) and lone[1] not in self.names:
                raise Invalid(
                    f"The command has {{{lone[1]}}}, which is not in the space. Its names are: "
                    f"{', '.join(self.names)}."
                )
        try:
            groups = re.compile(self.pattern).groupindex if self.pattern else self.objectives
        except re.error as error:
            raise Invalid(f"--pattern is not a regular expression: {error}.") from None
        for name in self.objectives:
            if name not in groups:
                raise Invalid(
                    f"--pattern needs a group for each objective, as in (?P<{name}>\\S+)."
                )

    def unused(self, names: Collection[str]) -> list[str]:
        return [name for name in names if not any(f"{{{name}}}" in a for a in self.arguments)]

    def run(self, trial: LeasedTrial, variables: Mapping[str, str]) -> TrialRun:
        own = {"FOLDWISE_CONFIG": json.dumps(trial.config), "FOLDWISE_TRIAL": str(trial.id)}
        # Otherwise Python holds back its output until the end, too late to stop the trial early.
        own["PYTHONUNBUFFERED"] = "1"
        try:
            child = ChildProcess(
                fill(self.arguments, self.names, trial.config, self.flags),
                lambda line: (line, values_in(line, self.objectives, self.pattern) or None),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd=self.cwd if os.path.isdir(self.cwd) else None,  # noqa: PTH112
                env={**(self.environment or os.environ), **variables, **own},
            )
        except (OSError, ValueError) as error:
            return Tell(error=f"The command could not be started: {error}")
        values: dict[str, float | None] = {}
        step = 0
        try:
            while not child.has_ended:
                reports = []
                for found in child.messages():
                    values |= found
                    if self.objectives[0] in found:
                        reports.append(Report(step=(step := step + 1), values=values))
                stride = math.ceil(len(reports) / MAX_REPORTS_PER_BATCH) or 1
                should_stop = yield reports[::-stride][::-1]
                # One that has ended by itself is judged by its status and the rest of its output.
                if should_stop and child.stop():
                    return Tell(values=values) if step else None
        finally:
            child.stop()
        if child.popen.returncode:
            return child.failure(f"The command {child.exit_text()}.")
        for name in self.objectives:
            if name not in values:
                form = "matched --pattern" if self.pattern else f"had the form {name}=0.31"
                return child.failure(f"No line of the command's standard output {form}.")
            if not math.isfinite(values[name] or 0):
                return child.failure(f"The command's last {name} is {values[name]}.")
        return Tell(values=values)


def fill(
    arguments: Sequence[str],
    names: Collection[str],
    config: Mapping[str, Any],
    flags: Collection[str] = (),
) -> list[str]:
    """An argument whose hyperparameter is absent or null is left out, with the option before it."""

    def text(match: re.Match[str]) -> str:
        if match[1] not in names:
            return match[0]
        value = config[match[1]]
        return value if isinstance(value, str) else json.dumps(value)

    filled: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        used = [name for name in _PLACEHOLDER.findall(argument) if name in names]
        if all(config.get(name) is not None for name in used):
            filled.append(_PLACEHOLDER.sub(text, argument))
        elif _PLACEHOLDER.fullmatch(argument) and OPTION.fullmatch(before) and used[0] not in flags:
            filled.pop()
    return filled


def values_in(line: str, objectives: Sequence[str], pattern: str | None) -> dict[str, float]:
    line = _COLOUR.sub("", line)
    found: dict[str, Any] = {}
    if pattern:
        found = match.groupdict() if (match := re.search(pattern, line)) else {}
    elif (mapping := _mapping_in(line)) is not None:
        # JSON has no NaN, so JavaScript and others print it as null.
        found = {name: math.nan if value is None else value for name, value in mapping.items()}
    else:
        for name in objectives:
            if numbers := re.findall(rf"(?<![\w./-]){re.escape(name)} ?= ?(?i:({_NUMBER}))", line):
                found[name] = numbers[-1]
    values = {}
    for name in objectives:
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            values[name] = float(found[name])
    return values


def _mapping_in(line: str) -> dict[str, Any] | None:
    """A line that is a JSON object, or a dictionary as Python prints it."""
    if line.lstrip().startswith("{"):
        for read in (json.loads, ast.literal_eval):
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                if isinstance(mapping := read(line.strip()), dict):
                    return mapping
    return None
