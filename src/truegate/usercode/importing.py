"""Importing a suite's function, as its files stand now.

In a notebook or a test, a module that is already loaded may answer with code that is no longer what
the plan pins. So each run imports the modules of the suite's folder afresh, and the rest of the
function's modules if any of their files has changed since it was loaded.
"""

import copy
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, reduce
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from truegate.core.files import digest_file
from truegate.core.interfaces import Workspace
from truegate.usercode.calling import describe_exception
from truegate.usercode.sources import Modules, module_files, modules_behind

# Under pytest, when it began. A fixture may have patched a module, so an unchanged one is kept.
tests_began: ContextVar[float | None] = ContextVar("tests_began", default=None)

# The workspace that was last imported from, and the modules that are known to be right for it.
_workspace: Workspace | None = None
_checked: set[str] = set()
# The modules that came from a suite's folder, and the digest of each file as it was last imported.
_from_a_folder: set[str] = set()
_digests: dict[Path, str] = {}
_REMEDY = ". If that is your own code, name its folder as the suite's `root`, such as `root: ..`"
_NEVER = {"truegate", "__main__", *sys.builtin_module_names}


def import_function(reference: str, workspace: Workspace) -> Callable[..., Any]:
    """The function named `module:name`, or ValueError."""
    if given := workspace.functions.get(reference):
        return given
    name, _, attribute = reference.partition(":")
    _enter(workspace)
    home = workspace.home_of(partial(module_files, name))
    _refresh(modules_behind(name, home, workspace.code_root), {home, workspace.code_root})
    wrote = sys.dont_write_bytecode
    # Bytecode is trusted by size and whole seconds, so it can outlive an edit.
    sys.dont_write_bytecode = True
    try:
        module = importlib.import_module(name)
        function: Any = reduce(getattr, attribute.split("."), module)
    except (Exception, SystemExit) as error:
        problem = describe_exception(error)
        remedy = _REMEDY * isinstance(error, ModuleNotFoundError)
        raise ValueError(f"cannot load {reference} from {home}: {problem}{remedy}") from None
    finally:
        sys.dont_write_bytecode = wrote
    files = module_files(name, home)
    if files and _file_of(name) != files[-1].resolve():
        raise ValueError(f"another module named {name!r} is already loaded. Rename {files[-1]}.")
    if not callable(function):
        raise ValueError(f"{reference} is a {type(function).__name__}. Name a function.")
    return function  # type: ignore[no-any-return]


def with_options(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """The function with these keyword arguments, or ValueError if it does not take them."""
    if not options:
        return function
    try:
        inspect.signature(function).bind_partial(**options)
    except TypeError as error:
        raise ValueError(f"the function does not take these `options`: {error}.") from None
    return partial(function, **copy.deepcopy(options))


def _enter(workspace: Workspace) -> None:
    global _workspace
    if _workspace is workspace:
        return
    folders = _folders(workspace)
    if tests_began.get() is None or not _workspace or _folders(_workspace) != folders:
        for name in _from_a_folder:  # An earlier suite's `app` must not answer for this one's.
            if tests_began.get() is None or any(_is_shadowed(name, it) for it in folders):
                sys.modules.pop(name, None)
    _checked.clear()
    _workspace = workspace
    first = list(map(str, folders))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()


def _folders(workspace: Workspace) -> list[Path]:
    return list(dict.fromkeys([workspace.code_root, workspace.folder]))


def _is_shadowed(name: str, folder: Path) -> bool:
    files = module_files(name, folder)
    return bool(files) and _file_of(name) != files[-1].resolve()


def _refresh(modules: Modules, folders: set[Path]) -> None:
    modules = {path: name for path, name in modules.items() if name.split(".")[0] not in _NEVER}
    # One that imported a changed module holds on to the old one, so they all go together.
    changed = any(_has_changed(path, name) for path, name in modules.items())
    for path, name in modules.items():
        is_local = any(module_files(name, folder)[-1:] == [path] for folder in folders)
        afresh = changed or (is_local and tests_began.get() is None)
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            loaded = _file_of(part := ".".join(parts[:depth]))
            is_this = loaded == path.resolve() if part == name else False
            if afresh and part not in _checked and (is_this or loaded is None):
                sys.modules.pop(part, None)
            if is_this or loaded is None:
                _checked.add(part)
                _from_a_folder.update([part] * is_local)
        if name not in sys.modules:
            _drop_doubtful_bytecode(path)
        _digests[path] = digest_file(path)


def _has_changed(path: Path, name: str) -> bool:
    if _file_of(name) != path.resolve():
        return False
    if path in _digests:
        return _digests[path] != digest_file(path)
    import psutil  # Somebody else imported it, at some time since the process began.

    return path.stat().st_ctime > (tests_began.get() or psutil.Process().create_time())


def _drop_doubtful_bytecode(path: Path) -> None:
    """Bytecode that is older than its source is trusted if both are of one second and one size."""
    with suppress(OSError, ValueError):
        cached = Path(cache_from_source(str(path)))
        if cached.stat().st_mtime_ns <= path.stat().st_ctime_ns:
            cached.unlink()


def _file_of(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return Path(file).resolve() if file else None
