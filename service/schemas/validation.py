"""A base model that rejects unknown keys, and readable messages for validation errors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError, from_json

from foldwise.search_spaces.entry_parser import shown, suggest

from ..errors import Invalid

MAX_ERRORS_SHOWN = 5
# Far below where Pydantic and `json` give up.
MAX_DEPTH = 20
# Pydantic puts the kind of a job in the path of its errors, where a user would not expect it.
DATASET_TAG, STUDY_TAG = "<dataset job>", "<study>"
_SURROGATE = re.compile("[\ud800-\udfff]")

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, raw: Any) -> Any:
        for key in raw if isinstance(raw, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key)[:100], "fix": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{fix}", context)
        return raw


def parse(model: type[Model], raw: Any) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise Invalid(describe(error.errors())) from None


def parse_json(model: type[Model], body: bytes) -> Model:
    try:
        return parse(model, from_json(body))
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None


def check_text(value: Any, path: str = "", depth: int = 0) -> None:
    """Reject what JSON and YAML can express but we cannot store: lone surrogates, deep nesting."""
    if depth > MAX_DEPTH:
        raise Invalid(f"{path} is nested more than {MAX_DEPTH} levels deep. No field is.")
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            check_text(key, path)
            check_text(inner, f"{path}.{key}" if path else str(key), depth + 1)
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise Invalid(f"{path} holds {value[:50]!a}, which is not valid Unicode. Correct it.")


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    return " ".join(dict.fromkeys(map(_sentence, errors[:MAX_ERRORS_SHOWN])))


def _sentence(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"] if part not in (DATASET_TAG, STUDY_TAG, "[key]")]
    if path[:1] in (["body"], ["query"], ["path"], ["header"]):
        path = path[1:]
    field = ".".join(path) or "The request"
    if error["type"] == "unknown_key":
        return f"{'.'.join([*path, error['ctx']['key']])} is not a known key. {error['msg']}"
    if error["type"] == "missing":
        return f"{field} is required. Add it." if path else "The request needs a JSON body."
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}."
    rule = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{field}={shown(error['input'])}: {rule.rstrip('.')}."
