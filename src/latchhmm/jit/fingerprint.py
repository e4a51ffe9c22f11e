"""Everything that a function's behaviour depends on, as text that is the same in any process."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def fingerprint(value: Any, packages: set[str]) -> Iterator[str]:
    """Follows globals, closures and classes through `packages`. Other code counts by its name.

    It reads the code that is running, and not its file, which an upgrade may have replaced.
    """
    seen: set[int] = set()
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, FunctionType | type):
            is_ours = _is_within(value, packages)
            yield f"{'' if is_ours else value.__module__}.{value.__qualname__}"
            yield repr(getattr(value, "_fields", ""))
            if is_ours and id(value) not in seen:
                seen.add(id(value))
                pending.append(_members(value) if isinstance(value, type) else _uses(value))
        elif (parts := _parts(value)) is not None:
            yield f"{type(value).__name__} of {len(parts)}"
            pending += parts
        else:
            yield value.__name__ if isinstance(value, ModuleType) else repr(value)


def _is_within(value: FunctionType | type, packages: set[str]) -> bool:
    if isinstance(value, type):
        return value.__module__.partition(".")[0] in packages
    return value.__globals__.get("__name__", "").partition(".")[0] in packages


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, tuple | list):
        return [repr(getattr(value, "_fields", "")), *value]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, value.tobytes()]
    if isinstance(value, CodeType):
        arguments = value.co_varnames, value.co_argcount, value.co_freevars
        return [value.co_code, value.co_consts, value.co_names, repr(arguments)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    # A kernel, a cached function, a static method or a class method.
    is_wrapper = not isinstance(value, ModuleType) and hasattr(value, "__wrapped__")
    return [value.__wrapped__, getattr(value, "is_inlined", None)] if is_wrapper else None


def _members(of_class: type) -> list[Any]:
    """Of the members that Python adds to a class, only the names of its fields matter."""
    written = {
        name: member
        for name, member in vars(of_class).items()
        if not name.startswith("__") or _is_written(member)
    }
    return [of_class.__bases__, written]


def _is_written(member: Any) -> bool:
    return isinstance(member, FunctionType) and not member.__code__.co_filename.startswith("<")


def _uses(function: FunctionType) -> list[Any]:
    names = sorted(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    package = function.__globals__["__name__"].partition(".")[0]
    for value in used:  # It grows, as in `module.submodule.CONSTANT`.
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            members = (vars(value)[name] for name in names if name in vars(value))
            used += [member for member in members if all(member is not other for other in used)]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, cells, used]


def _names(code: CodeType) -> set[str]:
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)
