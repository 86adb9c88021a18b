"""Building a job's request body from command-line options."""

import re
from pathlib import Path
from typing import Any

from ..errors import Invalid
from ..schemas.shorthand import with_search

MAX_SPEC_BYTES = 2**20
MAX_SPEC_VALUES = 200_000
_EXPONENT = re.compile(r"[-+]?\d(\.\d*)?[eE][-+]?\d{1,2}$")


def job_body(
    spec: Path | None,
    target: list[str] | None,
    time: float | None,
    trials: int | None,
    seed: int | None,
    name: str | None = None,
    needs_target: bool = True,
) -> dict[str, Any]:
    """Options override the spec file. The dataset is added once it has been read."""
    body = _read_spec(spec) if spec else {}
    if name is not None:
        body["name"] = name
    if target:
        body["target"] = target[0] if len(target) == 1 else target
    if "target" not in body and needs_target:
        raise Invalid("Name the column to predict with --target, or with `target` in --spec.")
    fields = {"search": body.get("search"), "time": time, "trials": trials, "seed": seed}
    return body | with_search(fields)


def with_model(body: dict[str, Any], model: str | list[str] | None) -> dict[str, Any]:
    """Put `--model`, one name or several, in the space. With no other space, `auto` stays."""
    space = body.get("space")
    if not model or not isinstance(space, dict | None):
        return body
    if isinstance(model, str) and "," in model:
        model = [name.strip() for name in model.split(",")]
    preset = body.get("preset") or ("auto" if space is None else None)
    return body | {"preset": preset, "space": (space or {}) | {"model": model}}


def parse_read_options(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise Invalid(f"--read {pair} must be KEY=VALUE, as in --read decimal=,")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _read_spec(file: Path) -> dict[str, Any]:
    import yaml

    if file.stat().st_size > MAX_SPEC_BYTES:
        raise Invalid(f"--spec {file} is over the limit of 1 MiB. Is it the table, not the job?")

    class Loader(yaml.SafeLoader):
        """Reads 1e-3 as a number, as YAML 1.2 does. PyYAML needs a decimal point."""

    Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"))
    try:
        body = yaml.load(file.read_bytes(), Loader)
        _check_size(body)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise Invalid(f"--spec {file} is not YAML that can be read: {error}") from None
    if body is not None and not isinstance(body, dict):
        raise Invalid(f"--spec {file} must hold a job's fields, as in `search: {{trials: 20}}`.")
    return body or {}


def _check_size(body: Any) -> None:
    """A few lines of YAML aliases can expand to billions of values."""
    values = [body]
    for value in values:  # which grows, breadth first
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_SPEC_VALUES:
            raise ValueError(f"it expands to more than {MAX_SPEC_VALUES:,} values")
