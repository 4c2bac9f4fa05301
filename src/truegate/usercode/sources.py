"""The source files behind a module, found without importing anything."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

# Each source file, and the name of its module where that is known.
Modules = dict[Path, str]


def module_files(module: str, root: Path) -> list[Path]:
    """The files that importing `module` from `root` would run, packages first."""
    return list(_modules(module, root))


def _modules(module: str, root: Path, package: str = "") -> Modules:
    found, folder, name = {}, root.absolute(), package
    for part in module.split("."):
        spec = PathFinder.find_spec(part, [str(folder)])
        if spec is None:
            break
        name = f"{name}.{part}".lstrip(".")
        if spec.origin:
            found[Path(spec.origin)] = name
        folder /= part
    return found


def root_of(module: str, folder: Path) -> Path | None:
    """The folder from which a suite in `folder` imports the module."""
    roots = (folder, *map(Path, sys.path), *_editable_roots(module))
    return next((root.absolute() for root in roots if _modules(module, root)), None)


def with_local_imports(files: Sequence[Path], root: Path) -> list[Path]:
    """The files, and all that they import from under `root`, however indirectly."""
    return list(_followed(dict.fromkeys(files, ""), [root]))


def with_own_imports(files: Sequence[Path], folder: Path) -> Modules:
    """The files, and all of the user's own code that they import, wherever it is."""
    return _followed(dict.fromkeys(files, ""), _own_roots(folder), editable=True)


def modules_behind(module: str, folder: Path, code_root: Path) -> Modules:
    """A module, and what it imports of its own package and of the user's code."""
    if not (root := root_of(module, folder)):
        return {}
    if not _is_installed(root):
        roots = [root, code_root, *_own_roots(folder)]
        return _followed(_modules(module, root), roots, editable=True)
    top = module.partition(".")[0]
    if top == "truegate" or top in sys.stdlib_module_names:
        return _modules(module, root)
    return _followed(_modules(module, root), [root], only=top)


def _followed(
    modules: Modules, roots: Sequence[Path], *, only: str | None = None, editable: bool = False
) -> Modules:
    found, waiting = dict(modules), list(modules)
    while waiting:
        path = waiting.pop()
        for module, level in _imports(path):
            top, imported = module.partition(".")[0], Modules()
            if level:
                above = found[path].split(".")[: -level + (path.stem == "__init__") or None]
                imported = _modules(module, path.parents[level - 1], ".".join(above))
            elif top == only if only else not (editable and top == "truegate"):
                places = (*roots, *_editable_roots(module)) if editable else roots
                imported = next(filter(None, (_modules(module, it) for it in places)), imported)
            waiting += [it for it in imported if it not in found]
            found = imported | found
    return found


def _imports(path: Path) -> Iterator[tuple[str, int]]:
    """Each module that a file may import, and by how many dots it is relative."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return  # Importing it will report this better.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            for alias in node.names:
                yield ".".join(filter(None, (node.module, alias.name))), node.level


def _own_roots(folder: Path) -> list[Path]:
    """The parent is there since a suite's code often puts it on the path as it is imported."""
    roots = dict.fromkeys(it.absolute() for it in (folder, *map(Path, sys.path), folder.parent))
    return [root for root in roots if root == folder or not _is_installed(root)]


def _editable_roots(module: str) -> Iterator[Path]:
    """Some editable installs put a finder in place, and no folder on the path."""
    for finder in sys.meta_path:
        if "editable" in getattr(finder, "__module__", "").lower():
            spec = finder.find_spec(module.partition(".")[0], None)
            if spec and spec.origin:
                yield Path(spec.origin).parents[bool(spec.submodule_search_locations)]


@cache
def _libraries() -> list[Path]:
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return [Path(it) for it in (*paths, *site.getsitepackages(), site.getusersitepackages())]


def _is_installed(root: Path) -> bool:
    return root.name == "site-packages" or any(map(root.is_relative_to, _libraries()))
