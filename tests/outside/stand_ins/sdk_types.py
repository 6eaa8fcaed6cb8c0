"""Prints how the JSON on standard input departs from the type MODULE.NAME of a provider's SDK."""

import collections.abc
import importlib
import json
import sys
import types
import typing
from typing import Any

EXTENSIONS = importlib.import_module("typing_extensions")


def faults(value: Any, kind: Any, path: str) -> list[str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__value__"):
        return faults(value, kind.__value__, path)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, it, path) for it in arguments), key=len)
    if origin is typing.Literal:
        return [] if value in arguments else [f"{path}: {value!r} is not allowed"]
    if EXTENSIONS.is_typeddict(kind) and isinstance(value, dict):
        marked = EXTENSIONS.get_type_hints(kind, include_extras=True)
        required = [key for key, it in marked.items() if typing.get_origin(it) is typing.Required]
        found = [f"{path}: no {key}" for key in required if key not in value]
        fields = EXTENSIONS.get_type_hints(kind)
        for key, it in value.items():
            at = f"{path}.{key}"
            found += faults(it, fields[key], at) if key in fields else [f"{at}: unknown"]
        return found
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(
        value, list
    ):
        return [fault for it in value for fault in faults(it, arguments[0], f"{path}[]")]
    is_plain = isinstance(origin or kind, type) and (origin or kind) in (
        str,
        int,
        float,
        bool,
        dict,
        object,
        types.NoneType,
    )
    return [] if is_plain and isinstance(value, origin or kind) else [f"{path}: is no {kind}"]


if __name__ == "__main__":
    module, name = sys.argv[1].rsplit(".", 1)
    print(
        *faults(json.load(sys.stdin), getattr(importlib.import_module(module), name), ""),
        sep="\n",
        end="",
    )
