"""Finds the user's own files that a task depends on, without running any of them."""

import ast
import functools
import hashlib
import importlib.metadata
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from etude.bodies.engine import caught_warnings
from etude.core.errors import EtudeError
from etude.core.files import read_text
from etude.core.run import Run

PATH_SETTINGS = ("first", "teacher")
"""The settings that may name a file or a folder of which a run keeps no copy."""
MODEL_SUFFIXES = (".xml", ".urdf", ".mjcf")
_ENTRY_POINT = re.compile(r"([^\W\d][\w.]*):[\w./-]+")
_MOST_INSTALLED = 500
"""Source files that stand for an installed package. Its own imports are not followed."""


def content_digest(path: Path) -> str | None:
    """Return the SHA-256 of a file, or of the names in a folder; None if it cannot be read."""
    with suppress(OSError):
        if path.is_dir():
            names = sorted(x.name for x in path.glob("[!.]*") if x.name != "__pycache__")
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def normalised(path: Path) -> Path:
    """Return an absolute path that keeps any link, since a link may be pointed elsewhere."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def is_on_layout(run: Run, file: Any) -> bool:
    """Whether a run learned on the Pinball layout that `file` holds now."""
    return run.policy.definition.split() == read_text(Path(file), "layout").split()


def is_installed(path: Path) -> bool:
    """Whether a file belongs to a package that pip or the system installed."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_library(module: str) -> bool:
    """Whether a module belongs to Python, to etude or to a package that etude requires."""
    top = module.partition(".")[0]
    return top == "etude" or top in sys.stdlib_module_names or top in _requirements()


@functools.cache
def _requirements() -> set[str]:
    lines = importlib.metadata.requires("etude") or ()
    return {re.split(r"[^\w-]", x)[0].lower().replace("-", "_") for x in lines}


def input_files(
    task: object, settings: Mapping[str, Any], modules: Iterable[str] = ()
) -> list[Path]:
    """Return the absolute paths of the files that a task and its settings lead to.

    These are a task file or layout, the task's module and any other `modules`, whatever those
    import, and each file whose name one of them spells out. A MuJoCo model brings its includes and
    meshes. Names are looked up from the working folder and `sys.path`.
    """
    search = _Search()
    for module in modules:
        search.module(module)
    if isinstance(task, str | os.PathLike):
        search.texts([os.fspath(task)], Path.cwd())
    for value in (settings.get(name) for name in PATH_SETTINGS):
        if isinstance(value, str | os.PathLike) and (path := Path(value)).exists():
            named = [Run(path).policy_file] if Run(path).policy_file.exists() else path.rglob("*")
            for file in filter(Path.is_file, (path, *named)):
                search.file(file)
    return sorted(search.found)


def model_parts(path: Path) -> list[Path]:
    """Return a MuJoCo model's file and all that it names; only `path`, if that is no model."""
    from etude.bodies.own.models import model_files

    with suppress(EtudeError), caught_warnings():
        return model_files(path)
    return [path]


class _Search:
    def __init__(self) -> None:
        self.found, self.modules = set[Path](), set[str]()

    def file(self, path: Path, package: str = "") -> None:
        if (path := normalised(path)) in self.found or path.parts[1] in ("proc", "sys"):
            return
        self.found.add(path)
        with suppress(OSError, SyntaxError, ValueError):
            if path.suffix == ".py":
                self._source(ast.parse(path.read_bytes()), path.parent, package)
            elif path.suffix.lower() == ".toml":
                self.texts([*_strings(tomllib.loads(path.read_text("utf-8-sig")))], path.parent)
            elif path.suffix.lower() in MODEL_SUFFIXES:
                self.found |= {*map(normalised, model_parts(path))}

    def texts(self, texts: Sequence[str], beside: Path) -> None:
        """Follow those that name a module, or a file in any folder that another one names."""
        texts = [x.replace("\\", "/") for x in texts if 0 < len(x) < 256 and x.isprintable()]
        paths = [*map(os.path.expanduser, dict.fromkeys(texts))]
        bases = {Path.cwd(), beside}
        bases |= {base / x for base in bases for x in paths if os.path.isdir(base / x)}  # noqa: PTH112
        for path in (base / x for base in bases for x in paths if "." in x):
            if os.path.isfile(path):  # noqa: PTH113  # unlike Path, it never raises
                self.file(path)
        for entry in filter(None, map(_ENTRY_POINT.fullmatch, texts)):
            self.module(entry[1])

    def module(self, name: str) -> None:
        if name in self.modules or not name or is_library(name):
            return
        self.modules.add(name)
        self.module(name.rpartition(".")[0])
        if not ((spec := _spec(name)) and spec.has_location):
            return
        if not is_installed(path := Path(str(spec.origin))):
            self.file(path, spec.parent or "")
        elif "." not in name:
            sources = sorted(path.parent.rglob("*.py")) if spec.parent else [path]
            self.found |= {*map(normalised, sources[:_MOST_INSTALLED])}

    def _source(self, tree: ast.Module, beside: Path, package: str) -> None:
        texts = []
        tree.body = _without_script(tree.body)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.module(alias.name)
            elif isinstance(node, ast.ImportFrom):
                above = package.rsplit(".", node.level - 1)[0] if node.level else ""
                for alias in node.names:
                    self.module(".".join(filter(None, (above, node.module, alias.name))))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                texts.append(node.value)
        self.texts(texts, beside)


def _without_script(body: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the block that an import does not run, and the functions that only it leads to.

    They name the script's results, which are no inputs of the task.
    """
    script = [*filter(_is_script, body)]
    if not script:
        return body
    words = {x: set(re.findall(r"\w+", ast.unparse(x))) for x in body}
    for caller in script:  # the list grows as it is followed
        for node in body:
            if isinstance(node, ast.FunctionDef) and node.name in words[caller]:
                others = (x for x in body if x is not node and x not in script)
                if node not in script and not any(node.name in words[x] for x in others):
                    script.append(node)
    return [x for x in body if x not in script]


def _is_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _spec(name: str) -> ModuleSpec | None:
    """Find a module as an import would, but import neither it nor its parents."""
    parent, _, own = name.rpartition(".")
    if parent:
        places = (above := _spec(parent)) and above.submodule_search_locations
        spec = PathFinder.find_spec(own, list(places)) if places else None
        if spec:
            spec.name = name
        return spec
    finders = (x for x in sys.meta_path if hasattr(x, "find_spec"))
    with suppress(ImportError):
        return next(filter(None, (x.find_spec(name, None) for x in finders)), None)
    return None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
