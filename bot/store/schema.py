"""All tables. Each module of the store whose name ends in `tables` defines some."""

import importlib
import pkgutil

from bot import store
from bot.store.tables import metadata

__all__ = ["metadata"]

for _module in pkgutil.iter_modules(store.__path__):
    if _module.name.endswith("tables"):
        importlib.import_module(f"{store.__name__}.{_module.name}")
