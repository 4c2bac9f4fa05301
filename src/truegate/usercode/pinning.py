"""What decides the behaviour of a user's function: its source, and the values bound to it."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from truegate.core.digests import digest_value
from truegate.core.interfaces import Requirements, Workspace
from truegate.core.jsontext import Json, plain
from truegate.usercode.sources import (
    module_files,
    modules_behind,
    root_of,
    with_local_imports,
    with_own_imports,
)


def function_needs(reference: str, workspace: Workspace) -> Requirements:
    """The files and values to hash for `module:name`. Raises ValueError."""
    if function := workspace.functions.get(reference):
        return _object_needs(function)
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ValueError(
            f"write the function as module:name, such as app:answer, not {reference!r}."
        )
    home = workspace.home_of(partial(module_files, module))
    root = root_of(module, home)  # If there is none, `open` will say so.
    files = module_files(module, root) if root else []
    if root == home:
        files = with_local_imports(files, home)
    further = [it for it in modules_behind(module, home, workspace.code_root) if it not in files]
    return Requirements(files=files, further_files=further, user_code=True)


def _object_needs(function: Callable[..., Any]) -> Requirements:
    bound = {"bound": digest_value(values)} if (values := dict(_bound(function))) else {}
    if not (path := _file_of(function)):
        source = _source_of(function)
        pins = {"source": digest_value(source)} if source else {}
        return Requirements(pins=pins, further_pins=bound, user_code=True)
    files = with_local_imports([path], path.parent)
    further = [it for it in with_own_imports([path], path.parent) if it not in files]
    return Requirements(files=files, further_files=further, further_pins=bound, user_code=True)


def _definition(function: Callable[..., Any]) -> Any:
    inner = inspect.unwrap(getattr(function, "func", function))
    return inner if inspect.isroutine(inner) else type(inner)


def _file_of(function: Callable[..., Any]) -> Path | None:
    with suppress(TypeError, OSError):
        if (path := Path(inspect.getfile(_definition(function))).absolute()).is_file():
            return path
    return None


def _source_of(function: Callable[..., Any]) -> str | None:
    with suppress(TypeError, OSError):
        return inspect.getsource(_definition(function))
    return None


def _bound(function: Callable[..., Any]) -> Iterator[tuple[str, Json]]:
    """A partial's arguments, and the constants that a closure was made with."""
    if isinstance(function, partial):
        yield "arguments", _described([function.args, function.keywords])
        function = function.func
    if inspect.isfunction(function) and function.__closure__:
        # What it changes as it runs, such as a count of its calls, is no setting.
        own = {it.argval for it in dis.get_instructions(function) if it.opname == "STORE_DEREF"}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
            with suppress(ValueError):  # An empty cell.
                if name not in own and isinstance(cell.cell_contents, str | int | float | tuple):
                    yield f"closure {name}", _described(cell.cell_contents)


def _described(value: Any) -> Json:
    """The same in every process: an object that is no data stands as its type."""
    if isinstance(value, dict):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(digest_value, map(_described, value)))
    if inspect.isroutine(value) or isinstance(value, partial):
        return [_source_of(value) or getattr(value, "__qualname__", ""), dict(_bound(value))]
    if isinstance(pattern := getattr(value, "pattern", None), str):
        return [pattern, getattr(value, "flags", 0)]
    with suppress(ValueError):
        return plain(value)
    return type(value).__qualname__
