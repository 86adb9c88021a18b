"""Every error leaves as RFC 9457 problem details."""

import errno
import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import sqlalchemy.exc
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from foldwise.search_spaces.distributions import SpaceError
from foldwise.trainers.data import DataError

from ..errors import FoldwiseError
from ..records import Problem
from ..strict import describe
from ..tables.limits import TooLarge

MEDIA_TYPE = "application/problem+json"


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem.model_construct(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(json.dumps(dict(body)), status, headers, MEDIA_TYPE)


def documented(**meanings: str) -> dict[int | str, dict[str, Any]]:
    """OpenAPI responses, from keywords such as `e404="No such job."`."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {
        int(code[1:]): {"description": text, "content": content} for code, text in meanings.items()
    }


def handle_errors(app: FastAPI) -> None:
    kinds = (
        FoldwiseError,
        DataError,
        SpaceError,
        RequestValidationError,
        HTTPException,
        OSError,
        sqlalchemy.exc.OperationalError,
        Exception,
    )
    for kind in kinds:
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case FoldwiseError():
            return problem(error.status, str(error))
        case DataError() | SpaceError():
            return problem(413 if isinstance(error, TooLarge) else 422, str(error))
        case RequestValidationError(body=bytes()):
            return problem(422, "The body must be JSON, sent with Content-Type: application/json.")
        case RequestValidationError():
            return problem(422, describe(error.errors()))
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(507, "The service's disk is full. Delete jobs or datasets, then retry.")
        case sqlalchemy.exc.OperationalError():
            return problem(503, f"The database cannot be used: {str(error.orig).splitlines()[0]}")
        case OSError():
            raise error
    return problem(500, "The service met a fault of its own. Its log has the details.")
