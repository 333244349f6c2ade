"""What a request must pass before its body is parsed: who sent it, from which site, and how large it is."""

from __future__ import annotations

import hmac
import inspect
import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from hashlib import sha256
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rearm._errors import InvalidCallError, InvalidInputError
from rearm._log import logger
from rearm.web._refusals import Refusal

Auth = Callable[[Request], bool | Awaitable[bool]]

LARGEST_BODY = 1024 * 1024


class Guard:
    def __init__(self, token: str | None, auth: Auth | None) -> None:
        if token is None and auth is None:
            raise InvalidCallError("give token= or auth=: the API is never served without authentication", "token")
        if token is not None and not (isinstance(token, str) and re.fullmatch(r"[ -~]+", token.strip())):
            raise InvalidInputError(
                "token must be printable ASCII text, as a header carries it, and not empty", "token"
            )
        if auth is not None and not callable(auth):
            raise InvalidCallError(f"auth must be a function of the request, not a {type(auth).__name__}", "auth")
        self._digest, self._auth = None if token is None else _digest(token), auth

    async def check(self, request: Request) -> None:
        has_token = self._has_token(request)
        if not has_token and not await self._is_admitted(request):
            if self._digest is None:
                raise Refusal(401, "unauthenticated", "you are not signed in, or not allowed here", "authorization")
            detail = "the token is missing or wrong: send 'Authorization: Bearer <token>'"
            raise Refusal(401, "unauthenticated", detail, "authorization", {"WWW-Authenticate": "Bearer"})
        if request.method != "GET" and _is_from_another_site(request, has_token):
            raise Refusal(403, "cross_site", "a request from another site may change nothing", "origin")

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").strip().partition(" ")
        if self._digest is None or scheme.lower() != "bearer":
            return False
        return hmac.compare_digest(_digest(given), self._digest)

    async def _is_admitted(self, request: Request) -> bool:
        if self._auth is None:
            return False
        answer: object
        if inspect.iscoroutinefunction(self._auth):
            answer = self._auth(request)
        else:  # it may well look the user up in a database
            answer = await run_in_threadpool(self._auth, request)
        if inspect.isawaitable(answer):
            answer = await answer
        if answer and answer is not True:  # a redirect to a sign-in page is truthy too
            logger().warning("auth answered with a %s: only True lets a request in", type(answer).__name__)
        return answer is True


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not tell the token's."""
    return sha256(token.strip().encode()).digest()


def _is_from_another_site(request: Request, has_token: bool) -> bool:
    """Browsers say where a request comes from, in headers that a page cannot set. Other clients say nothing."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    # Over plain HTTP there is only the origin, and a proxy that rewrites Host makes our own look foreign. No browser
    # adds a token by itself, so one vouches for its request.
    source = headers.get("origin", headers.get("referer"))
    if source is None or has_token:
        return False
    found = re.match(r"https?://([^/?#]+)", source.lower())
    return found is None or found[1] != headers.get("host", "").lower()


class _BoundedRequest(Request):
    async def stream(self) -> AsyncGenerator[bytes, None]:
        too_large = Refusal(413, "too_large", "the body is larger than 1 MiB", "body")
        declared, size = self.headers.get("content-length", ""), 0
        if declared.isdecimal() and float(declared) > LARGEST_BODY:
            raise too_large
        try:
            async for chunk in super().stream():
                size += len(chunk)
                if size > LARGEST_BODY:
                    raise too_large
                yield chunk
        except ClientDisconnect:
            raise Refusal(422, "invalid", "the body was cut short", "body") from None

    async def json(self) -> Any:
        try:
            return json.loads(await self.body())
        except (ValueError, RecursionError) as error:
            raise Refusal(422, "invalid", f"the body is not JSON: {error}", "body") from None


class GuardedRoute(APIRoute):
    """A dependency would not do: FastAPI reads and parses the body before it runs any."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request = _BoundedRequest(request.scope, request.receive)
            await request.app.state.guard.check(request)
            await request.body()
            return await handle(request)

        return guarded
