"""A function's parameters: whether `params` fit them, and the call that a run makes."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any, Optional

from pydantic_core import from_json

from rearm._engine.callables import is_async, label
from rearm._errors import InvalidCallError, InvalidInputError
from rearm._log import logger
from rearm.manager._definitions.conversion import Converter
from rearm.manager._definitions.json_values import Document, as_dict, bounded_text
from rearm.manager._definitions.masks import EVERY_NAME, MASK, restore_masks

_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_AS_JSON = Converter(Any)


class Parameters:
    """With `typed`, the function gets its parameters as its annotations ask, and otherwise as JSON."""

    def __init__(self, fn: Callable[..., object], typed: bool) -> None:
        self.fn = fn
        self.typed = typed
        self.signature = _read_signature(fn)
        every = self.signature.parameters.values()
        self._named = {each.name: each for each in every if each.kind in _BY_NAME}
        self._required = {each.name for each in every if each.default is each.empty and each.kind not in _VARIADIC}
        self.others = next((each for each in every if each.kind is each.VAR_KEYWORD), None)
        # What a partial has bound is the application's own, such as a password, and is never shown.
        bound = fn.keywords if isinstance(fn, partial) else {}
        self.shown = {name: each for name, each in self._named.items() if name not in bound}
        self._converters: dict[str, Converter] = {}
        self._secret_names: frozenset[str] | None = None
        self._warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A body takes this along to a process pool, where the converters are made again.
        return Parameters, (self.fn, self.typed)

    def examine(self, params: object, faults: list[InvalidInputError]) -> str | None:
        """`params` as JSON text, or else None with the reasons added to `faults`."""
        known = len(faults)
        try:
            stored = as_dict(params)
            if not self._required <= stored.keys() <= self._named.keys():
                faults += self._signature_faults(stored)
            for name, value in stored.items():
                converter = self._converters.get(name) or self._converter_in_use(name)
                if type(value) not in converter.takes_as_is:
                    try:
                        stored[name] = converter.to_json(value, f"params.{name}", typed=self.typed)
                    except InvalidInputError as error:
                        faults.append(error)
            if len(faults) > known:
                return None
            text = bounded_text(stored, "params")
            if MASK in text:
                restore_masks(stored, {}, self.secret_names())  # This refuses a mask in a secret's place.
        except InvalidInputError as error:
            faults.append(error)
            return None
        return text

    def bind(self, params_text: str) -> Callable[[], object]:
        """The body of a run. It converts when it is called, so that parameters that no longer fit fail that run."""
        params = from_json(params_text)
        for name in params if self.typed else ():
            if type(params[name]) not in (self._converters.get(name) or self._converter_in_use(name)).takes_as_is:
                return partial(self._await if is_async(self.fn) else self._call, params)
        return partial(self.fn, **params)

    def _call(self, params: Document) -> Any:
        return self.fn(**{name: self.converter(name).from_json(params[name], f"params.{name}") for name in params})

    async def _await(self, params: Document) -> object:
        return await self._call(params)

    def hint(self, name: str) -> Any:
        """The annotation, or its text if it cannot be evaluated, which it may be once a later class is defined."""
        written = self.signature.parameters[name].annotation

        def holder() -> None: ...

        holder.__annotations__ = {name: written}
        try:
            return typing.get_type_hints(holder, _globals_of(self.fn), include_extras=True)[name]
        except Exception:
            # It is free text, or has a name that only type checkers import, or one that is still to be defined.
            return str(getattr(written, "__forward_arg__", written))

    def converter(self, name: str) -> Converter:
        parameter = self._named.get(name, self.others)
        if parameter is None:
            return _AS_JSON
        if parameter.name not in self._converters:
            hint = self.hint(parameter.name)
            if isinstance(hint, str):
                return _AS_JSON
            if hint in (Parameter.empty, object, Any):
                hint = Any
            elif parameter.default is None:
                hint = Optional[hint]  # noqa: UP045 (not every annotation has `|`)
            self._converters[parameter.name] = Converter(hint)
        return self._converters[parameter.name]

    def secret_names(self) -> frozenset[str]:
        if self._secret_names is not None:
            return self._secret_names
        names: set[str] = set()
        every = [each for each in (*self._named.values(), self.others) if each is not None]
        for parameter in every:
            name = EVERY_NAME if parameter is self.others else parameter.name
            names |= self.converter(parameter.name).secret_names(name)
            if parameter.name not in self._converters and "Secret" in self.hint(parameter.name):
                names.add(name)
        # An annotation that cannot be evaluated yet may turn out to hold more.
        if len(self._converters) == len(every):
            self._secret_names = frozenset(names)
        return frozenset(names)

    def _converter_in_use(self, name: str) -> Converter:
        """As `converter`, and says once that the function gets plain JSON where it asks for something else."""
        converter = self.converter(name)
        is_read = converter is not _AS_JSON and (converter.takes_as_is or converter.adapter is not None)
        if self.typed and not is_read and not self._warned and name in self._named:
            self._warned = True
            message = (
                "%s gets %s as plain JSON, as its annotation %r cannot be evaluated, or pydantic cannot read it: "
                "import its names in the handler's module, and take TypedDict from typing_extensions"
            )
            logger().warning(message, label(self.fn), name, self.hint(name))
        return converter

    def _signature_faults(self, params: Document) -> list[InvalidInputError]:
        if not all(isinstance(name, str) for name in params):
            raise InvalidInputError("params are not JSON: every key must be text", "params", "not_json")
        try:
            # The partial binding comes first, so that a misspelt name is not called a missing one.
            self.signature.bind_partial(**params)
            self.signature.bind(**params)
        except TypeError as error:
            message = f"params do not fit {label(self.fn)}({', '.join(self.shown)}): {error}"
            return [InvalidInputError(message, "params", "params_mismatch")]
        return []


def _read_signature(fn: Callable[..., object]) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):
            import annotationlib

            # By default the annotations are evaluated here, which fails for a name that is defined further down.
            return inspect.signature(fn, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(fn)
    except ValueError:
        message = f"{label(fn)} has no signature to check: wrap it in a function"
        raise InvalidCallError(message, "fn", "wrong_type") from None


def _globals_of(fn: Any) -> dict[str, Any]:
    """The names of the module in which the annotations of `fn` were written."""
    fn = inspect.unwrap(fn)
    if isinstance(fn, partial):
        return _globals_of(fn.func)
    if not inspect.isroutine(fn):
        fn = inspect.unwrap(fn.__init__ if isinstance(fn, type) else type(fn).__call__)  # type: ignore[misc]
    return getattr(fn, "__globals__", {})
