"""Every error as the same JSON: a code, a sentence, and the field at fault."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from rearm._errors import InvalidInputError, TaskNotFoundError, show
from rearm.manager import ConflictError, DatabaseUnavailableError, StoredDataError


class Refusal(HTTPException):
    def __init__(
        self, status: int, code: str, detail: str, field: str | None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, dict(headers or {}))
        self.code, self.field = code, field


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case InvalidInputError():
            return Refusal(422, "invalid", str(error), error.field)
        case TaskNotFoundError():
            return Refusal(404, "not_found", str(error), "id")
        case ConflictError():
            return Refusal(409, "conflict", str(error), "if_revision")
        case StoredDataError():
            return Refusal(409, "unreadable", str(error), "id")
        case DatabaseUnavailableError():
            return Refusal(503, "unavailable", str(error), None, {"Retry-After": "1"})
        case RequestValidationError():
            first = error.errors()[0]
            if first["loc"][0] == "body":  # a body's fields are left to the manager, so only its shape can be wrong
                return Refusal(422, "invalid", "the body must be a JSON object, sent as application/json", "body")
            field = str(first["loc"][-1])
            return Refusal(422, "invalid", f"{field} {show(first['input'])}: {first['msg'].lower()}", field)
    assert isinstance(error, AnyHTTPException)
    code = HTTPStatus(error.status_code).name.lower()
    return Refusal(error.status_code, code, str(error.detail), None, error.headers)


async def _reply(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    if refusal.status_code == 404 and request.method == "PUT" and "/api/tasks/" in request.scope["path"]:
        refusal = Refusal(422, "invalid", "an id is not empty and has no '/'", "id")  # such a one matches no route
    # ASCII, as a field's name is the caller's own text, and may not be valid Unicode.
    body = json.dumps({"code": refusal.code, "detail": refusal.detail, "field": refusal.field})
    return Response(body, refusal.status_code, refusal.headers, "application/json")


HANDLERS: dict[int | type[Exception], Callable[[Request, Any], Coroutine[Any, Any, Response]]] = dict.fromkeys(
    [
        AnyHTTPException,
        RequestValidationError,
        InvalidInputError,
        TaskNotFoundError,
        ConflictError,
        StoredDataError,
        DatabaseUnavailableError,
    ],
    _reply,
)
