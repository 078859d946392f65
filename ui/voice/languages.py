"""Language options for speech recognition."""

from PySide6.QtCore import QLocale

from companion.core.i18n import tr
from companion.core.types.voice import AUTO_LANGUAGE, VoiceSettings

_LANGUAGE_CODES = "ar cs da de el en es fi fr he hi hu id it ja ko nl pl pt ro ru sv th tr uk vi zh"


def get_language_names() -> dict[str, str]:
    languages = sorted((QLocale.languageToString(QLocale(code).language()), code) for code in _LANGUAGE_CODES.split())
    special_options = {"": tr("The computer's language"), AUTO_LANGUAGE: tr("Work it out")}
    return special_options | {code: name for name, code in languages}


def resolve_language(settings: VoiceSettings) -> VoiceSettings:
    """Return a copy of `settings` with an empty `language` replaced by the system language."""
    system_code = QLocale().bcp47Name().partition("-")[0]
    default_code = system_code if system_code in _LANGUAGE_CODES.split() else AUTO_LANGUAGE
    return settings.model_copy(update={"language": settings.language or default_code})
