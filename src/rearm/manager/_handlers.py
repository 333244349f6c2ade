"""A handler, and whether parameters fit it."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Literal, Union

from rearm._engine.callables import check_body
from rearm._errors import InvalidCallError, InvalidInputError, show

_JSON_TYPES: dict[object, tuple[type, ...]] = {
    str: (str,),
    int: (int,),
    float: (int, float),
    bool: (bool,),
    list: (list,),
    dict: (dict,),
    NoneType: (NoneType,),
}


class Handler:
    def __init__(self, name: str, fn: Callable[..., object]) -> None:
        check_body(fn)
        self.name, self.fn = name, fn
        try:
            self.signature = inspect.signature(fn)
        except ValueError:
            raise InvalidCallError(f"handler {name!r} has no signature to check: wrap it in a function", "fn") from None

    @cached_property
    def hints(self) -> dict[str, Any]:
        """The parameters' annotations. They are read late, as they may name what is defined after the handler."""
        try:
            return typing.get_type_hints(self.fn)
        except Exception:  # names imported only for type checkers, free text, or not a plain function
            return {name: parameter.annotation for name, parameter in self.signature.parameters.items()}

    def check(self, params: Mapping[str, Any]) -> None:
        try:
            self.signature.bind_partial(**params)  # first, so that a misspelt name is not called a missing one
            self.signature.bind(**params)
        except TypeError as error:
            raise InvalidInputError(
                f"params do not fit handler {self.name!r}{self.signature}: {error}", "params"
            ) from None
        for name, value in params.items():
            parameter = self.signature.parameters.get(name)
            if parameter is None or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            if not _fits(value, self.hints.get(name)) and value is not parameter.default:
                expected = inspect.formatannotation(self.hints[name])
                raise InvalidInputError(
                    f"params do not fit handler {self.name!r}: {name} must be {expected}, not {show(value)}",
                    f"params.{name}",
                )


def _fits(value: object, hint: Any) -> bool:
    """Judge by the annotations that JSON can meet. Any other is the handler's own business."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, argument) for argument in arguments)
    if origin is Literal:
        return any(value == argument and type(value) is type(argument) for argument in arguments)
    kinds = _JSON_TYPES.get(origin or hint) if isinstance(origin or hint, type) else None
    if kinds is not None and type(value) not in kinds:
        return False
    if isinstance(value, list) and origin is list and arguments:
        return all(_fits(item, arguments[0]) for item in value)
    if isinstance(value, dict) and origin is dict and len(arguments) == 2:
        return all(_fits(item, arguments[1]) for item in value.values())
    return True
