"""Table definitions. Importing the package loads all of them, so that foreign keys resolve."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
