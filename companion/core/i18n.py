"""gettext translation of user-facing text, for both the runtime and the UI. Prompts are never translated."""

import gettext
from importlib.resources import files

_catalogue = gettext.translation("companion", str(files("resources") / "locale"), fallback=True)
tr = _catalogue.gettext
trn = _catalogue.ngettext


def format_size(size: int) -> str:
    if size >= 1e9:
        return tr("{size:.1f} GB").format(size=size / 1e9)
    return tr("{size:.0f} MB").format(size=size / 1e6)
