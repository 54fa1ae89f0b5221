"""Records to and from JSON values, and their JSON Schema, all driven by the annotations.

A record with subclasses stands for any of its variants: the subclasses that set `kind`, by which they are told apart.
A field's key is its name, unless its metadata has a `key`. So a field can be renamed while stored files still open.
"""

from __future__ import annotations

import dataclasses
import functools
import typing
from typing import Any, Callable, Literal, TypeVar, Union, get_args, get_origin

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class DecodeError(ValueError):
    """The value does not have the record's shape."""


def encode(value: Any, *, defaults: bool = True) -> Any:
    """Convert a record to JSON values. With `defaults` off, a field that holds its default is left out."""
    if dataclasses.is_dataclass(value):
        record = type(value)
        document = {"kind": vars(record)["kind"]} if _is_variant(record) else {}
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            if defaults or item != _default(field):
                document[_key(field)] = encode(item, defaults=defaults)
        return document
    if isinstance(value, tuple):
        return [encode(item, defaults=defaults) for item in value]
    return value


def decode(record: type[T], value: object) -> T:
    """Convert JSON values to a record, checking every type. Keys that the record lacks are ignored."""
    return typing.cast(T, _decoder(typing.cast(Any, record))(value))


def schema(annotation: Any) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if variants := _variants(annotation):
        return {"anyOf": [_record_schema(variant) for variant in variants.values()]}
    if dataclasses.is_dataclass(annotation):
        return _record_schema(annotation)
    if origin is tuple:
        return {"type": "array", "items": schema(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is Union:
        return {"anyOf": [schema(option) for option in arguments]}
    return {"type": _JSON_TYPES[annotation]}


def _record_schema(record: Any) -> dict[str, Any]:
    properties = {key: schema(hint) for key, hint in _hints(record).items()}
    required = _required(record)
    if _is_variant(record):
        properties, required = {"kind": {"const": record.kind}, **properties}, ["kind", *required]
    return {"type": "object", "properties": properties, "required": required}


def _key(field: dataclasses.Field[Any]) -> str:
    return str(field.metadata.get("key", field.name))


def _hints(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {_key(field): hints[field.name] for field in dataclasses.fields(record)}


def _is_variant(record: Any) -> bool:
    return "kind" in vars(record) and "kind" not in {field.name for field in dataclasses.fields(record)}


def _variants(record: Any) -> dict[str, Any]:
    """Return the variants below a record, by kind."""
    found: dict[str, Any] = {}
    if dataclasses.is_dataclass(record) and isinstance(record, type):
        for subclass in record.__subclasses__():
            found |= {vars(subclass)["kind"]: subclass} if _is_variant(subclass) else _variants(subclass)
    return found


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _required(record: Any) -> list[str]:
    return [_key(field) for field in dataclasses.fields(record) if _default(field) is dataclasses.MISSING]


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise DecodeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


@functools.cache
def _decoder(annotation: Any) -> _Decoder:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if variants := _variants(annotation):
        return functools.partial(_variant, {kind: _record_decoder(variant) for kind, variant in variants.items()})
    if dataclasses.is_dataclass(annotation):
        return _record_decoder(annotation)
    if origin is tuple:
        element = _decoder(arguments[0])
        return lambda value: tuple(map(element, _expect(list, value)))
    if origin is dict:
        element = _decoder(arguments[1])
        return lambda value: {key: element(item) for key, item in _expect(dict, value).items()}
    if origin is Literal:
        return functools.partial(_one_of, arguments)
    if origin is Union:
        return functools.partial(_first_fit, [_decoder(option) for option in arguments])
    return functools.partial(_expect, annotation)


def _record_decoder(record: Any) -> _Decoder:
    decoders = {key: _decoder(hint) for key, hint in _hints(record).items()}
    names = {_key(field): field.name for field in dataclasses.fields(record)}
    required = _required(record)

    def decode_record(value: Any) -> Any:
        fields = {}
        for key, item in _expect(dict, value).items():
            if key in decoders:
                try:
                    fields[names[key]] = decoders[key](item)
                except DecodeError as error:
                    raise DecodeError(f"{key}: {error}") from None
        for key in required:
            if key not in value:
                raise DecodeError(f"{key} is missing")
        return record(**fields)

    return decode_record


def _variant(decoders: dict[str, _Decoder], value: Any) -> Any:
    return decoders[_one_of(tuple(decoders), _expect(dict, value).get("kind"))](value)


def _one_of(allowed: tuple[Any, ...], value: Any) -> Any:
    if value not in allowed:
        raise DecodeError(f"expected one of {', '.join(allowed)}")
    return value


def _first_fit(options: list[_Decoder], value: Any) -> Any:
    errors = []
    for option in options:
        try:
            return option(value)
        except DecodeError as error:
            errors.append(error)
    raise errors[0]
