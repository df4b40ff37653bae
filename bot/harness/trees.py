"""Loads two checkouts of a project in one process, because only one process at a time can use a TPU."""

import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any


class Missing(Exception):
    """The tree has no such file or function."""


def _places(module: object) -> list[str]:
    # Read `__dict__` directly: asking a lazy module for an attribute would trigger imports.
    fields = getattr(module, "__dict__", {})
    spec = fields.get("__spec__")
    places = (
        [fields["__file__"]] if fields.get("__file__") else getattr(spec, "submodule_search_locations", None)
    )
    return [place for place in places or () if isinstance(place, str)]


def _installed_from(workspace: Path) -> set[Path]:
    """Return the files that `setup` installed from the checkout, or from a needed job's wheel."""
    return {
        Path(str(file.locate()))
        for package in importlib.metadata.distributions()
        if f'"{workspace.as_uri()}/' in (package.read_text("direct_url.json") or "")
        for file in package.files or ()
        if not file.name.startswith(("__editable__", "_editable"))
    }


class Tree:
    """A checkout with its own modules, import path and JAX settings, which apply inside `entered`."""

    def __init__(self, root: Path, checkout: Path, workspace: Path, config: Any) -> None:
        """`checkout` is the tree in which `setup` ran, and so the one that `sys.path` may refer to."""
        self.root, self._checkout, self._config = root, checkout, config
        self._workspace = workspace
        self._modules: dict[str, ModuleType] = {}
        self._shared = set(sys.modules)
        self._settings = dict(config.values)
        self._path = [str(root), str(root / "src"), *(self._twin(entry) or entry for entry in sys.path)]

    def _twin(self, place: str) -> str | None:
        """Map a path in the checkout to this tree's copy. A virtual environment there has no copy."""
        if not Path(place).is_relative_to(self._checkout):
            return None
        twin = self.root / Path(place).relative_to(self._checkout)
        return str(twin) if twin.exists() and "site-packages" not in twin.parts else None

    def _owns(self, module: object) -> bool:
        return any(
            Path(place).is_relative_to(self.root) and "site-packages" not in Path(place).parts
            for place in _places(module)
        )

    @contextmanager
    def entered(self) -> Iterator[None]:
        outside = sys.path[:]
        sys.path[:] = self._path
        sys.modules.update(self._modules)
        os.chdir(self.root)
        for name, value in self._config.values.items():
            if self._settings.get(name, value) != value:
                self._config.update(name, self._settings[name])
        try:
            yield
        finally:
            for name in sys.modules.keys() - self._shared - self._modules.keys():
                if self._owns(sys.modules[name]):
                    self._modules[name] = sys.modules[name]
                else:
                    self._shared.add(name)
            for name in self._modules:
                sys.modules.pop(name, None)
            self._settings, self._path = dict(self._config.values), sys.path[:]
            sys.path[:] = outside

    def check_is_apart(self) -> None:
        """Raise ImportError if the base imported the head's code, which would hide any difference."""
        if self.root == self._checkout:
            return
        installed = _installed_from(self._workspace)
        for name, module in list(sys.modules.items()):
            for place in _places(module):
                if Path(place) in installed or (place.endswith(".py") and self._twin(place)):
                    raise ImportError(f"{name} was imported from the head. Put its folder on PYTHONPATH.")

    def function(self, target: str) -> Any:
        """Load the function that `FILE:NAME` names. Call this inside `entered`."""
        file, _, name = target.partition(":")
        path, module_name = self.root / file, file.removesuffix(".py").replace("/", ".")
        if not path.is_file():
            raise Missing(f"There is no file {file}.")
        if getattr(sys.modules.get(module_name), "__file__", None) != str(path):
            sys.path.append(str(path.parent))
            spec = importlib.util.spec_from_file_location(module_name, path)
            assert spec and spec.loader
            module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[module_name]
                raise
        if not hasattr(sys.modules[module_name], name):
            raise Missing(f"{file} has no function {name}.")
        return getattr(sys.modules[module_name], name)
