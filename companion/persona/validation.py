"""Validates and normalizes persona profiles before they are stored."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.text import sanitize_text, truncate_text
from companion.core.types.facts import FACTS, MAX_FACT_CHARACTERS, FactDefinition, FactEditorKind
from companion.core.types.personas import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS, PersonaProfile

_get_time_zones = cache(available_timezones)


def validate_profile(profile: PersonaProfile) -> PersonaProfile:
    texts: dict[str, Any] = {name: validate_text(text) for name, text in vars(profile).items() if isinstance(text, str)}
    for name in ("name", "nickname"):
        texts[name] = " ".join(texts[name].split())
        if len(texts[name]) > MAX_NAME_CHARACTERS:
            raise InputError(tr("A name can have at most {count} characters.").format(count=MAX_NAME_CHARACTERS))
    if not texts["name"]:
        raise InputError(tr("A persona needs a name."))
    greetings = tuple(filter(None, map(validate_text, profile.other_greetings)))
    return replace(profile, **texts, other_greetings=greetings, facts=_validate_facts(profile.facts))


def validate_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        message = tr("The text that starts “{start}” is longer than {count:,} characters.")
        raise InputError(message.format(start=truncate_text(text[:100], 30), count=MAX_TEXT_CHARACTERS))
    return unicodedata.normalize("NFC", sanitize_text(text)).replace("\r\n", "\n").strip()


def filter_valid_facts(facts: Mapping[str, str]) -> dict[str, str]:
    """Return the valid `facts`. For model or file input, where an invalid fact must not reject the rest."""
    values = ((fact, _get_fact_value(fact, facts)) for fact in FACTS)
    return {fact.key: value for fact, value in values if value and not _find_fact_error(fact, value)}


def _validate_facts(facts: Mapping[str, str]) -> dict[str, str]:
    for fact in FACTS:
        if (value := _get_fact_value(fact, facts)) and (error := _find_fact_error(fact, value)):
            raise InputError(error)
    return filter_valid_facts(facts)


def _get_fact_value(fact: FactDefinition, facts: Mapping[str, str]) -> str:
    return " ".join(sanitize_text(facts.get(fact.key, "")).split())


def _find_fact_error(fact: FactDefinition, value: str) -> str:
    if len(value) > MAX_FACT_CHARACTERS:
        return tr("{fact} can have at most {count} characters.").format(fact=fact.label, count=MAX_FACT_CHARACTERS)
    if fact.editor is FactEditorKind.TIME_ZONE and value not in _get_time_zones():
        return tr("“{value}” is not a time zone. Choose one such as Europe/Lisbon.").format(value=value)
    if fact.editor is FactEditorKind.DATE:
        try:
            date.fromisoformat(value)
        except ValueError:
            return tr("“{value}” is not a date. Write year, month and day, as in 1990-04-23.").format(value=value)
    return ""
