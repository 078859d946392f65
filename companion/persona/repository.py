"""Creates, reads and updates personas."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from importlib.resources import files
from typing import Any

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from companion.core.errors import InputError
from companion.core.events import ChangeTopic, RowsChanged
from companion.core.i18n import tr
from companion.core.types.messages import Role
from companion.core.types.personas import (
    MAX_NAME_CHARACTERS,
    VERSIONED_FIELDS,
    CharacterCard,
    Mood,
    Persona,
    PersonaProfile,
    ProfileRevision,
)
from companion.persona import lorebook
from companion.persona.macros import expand_macros
from companion.persona.prompt import build_macro_context
from companion.persona.validation import validate_profile
from companion.store import message_tree
from companion.store.state import get_state, set_state
from companion.store.tables.personas import CardRow, PersonaRow, ProfileRevisionRow
from companion.store.transaction import Snapshot, Transaction

MOOD_DURATION = timedelta(hours=12)
_CURRENT_PERSONA_KEY = "persona"


def load_starters() -> list[PersonaProfile]:
    toml_text = (files("resources") / "personas" / "starters.toml").read_text("utf-8")
    return [PersonaProfile(**fields) for fields in tomllib.loads(toml_text)["persona"]]


def select_personas() -> SelectOfScalar[PersonaRow]:
    return select(PersonaRow).filter_by(deleted_at=None, purging=False).order_by(col(PersonaRow.id))


def require_persona(db: Snapshot, persona_id: int) -> PersonaRow:
    row = db.exec(select_personas().where(PersonaRow.id == persona_id)).first()
    if row is None:
        raise InputError(tr("That persona has been deleted."))
    return row


def list_personas(db: Snapshot) -> list[Persona]:
    return [_to_persona(db, row) for row in db.exec(select_personas())]


def get_persona(db: Snapshot, persona_id: int) -> Persona:
    return _to_persona(db, require_persona(db, persona_id))


def get_current_persona(db: Snapshot) -> Persona | None:
    """Return the selected persona, or else the first. The selection survives a soft delete, for undo."""
    selected_row = db.exec(select_personas().where(PersonaRow.id == get_state(db, _CURRENT_PERSONA_KEY))).first()
    row = selected_row or db.exec(select_personas().limit(1)).first()
    return _to_persona(db, row) if row else None


def set_current_persona(tx: Transaction, persona_id: int) -> None:
    set_state(tx, _CURRENT_PERSONA_KEY, require_persona(tx, persona_id).id)
    tx.publish(RowsChanged({ChangeTopic.PERSONA: frozenset({persona_id})}))


def resolve_persona(tx: Transaction, name: str | None, user_name: str, zone: tzinfo) -> Persona:
    current_persona = get_current_persona(tx) or create_persona(tx, load_starters()[0], user_name, zone)
    if name is None or _is_same_name(name, current_persona.name):
        return current_persona
    personas = list_personas(tx)
    for persona in personas:
        if _is_same_name(name, persona.name):
            return persona
    raise InputError(
        tr("There is no persona called {name}.").format(name=name),
        tr("Choose from: {names}.").format(names=", ".join(persona.name for persona in personas)),
    )


def create_persona(
    tx: Transaction, profile: PersonaProfile, user_name: str, zone: tzinfo, *, greet: bool = True
) -> Persona:
    """Insert a persona. If `greet`, its greetings become the versions of its first message."""
    row = tx.insert(PersonaRow(**vars(validate_profile(profile)), created_at=tx.now))
    context = replace(build_macro_context(row, user_name or tr("friend")), now=tx.now.astimezone(zone))
    templates = (row.greeting, *row.other_greetings) if greet else ()
    texts = dict.fromkeys(expand_macros(template, context) for template in templates)
    greetings = []
    for text in filter(None, texts):
        greetings.append(message_tree.append_message(tx, row.id, Role.PERSONA, text))
        greetings[-1].active = False
    if greetings:
        greetings[0].active = True
    return _to_persona(tx, row)


def make_unique_name(db: Snapshot, name: str) -> str:
    """Return `name`, with the lowest numeric suffix that makes it unique if it is in use."""
    used_names = {row.name.casefold() for row in db.exec(select_personas())}
    candidate, number = name, 1
    while candidate.casefold() in used_names:
        number += 1
        candidate = f"{name[: MAX_NAME_CHARACTERS - 5]} {number}"
    return candidate


def update_persona(tx: Transaction, persona_id: int, changes: Mapping[str, Any], coalesce: bool) -> Persona:
    """Apply `changes` to the profile. `facts` is merged with the existing facts; an empty value deletes one."""
    row = require_persona(tx, persona_id)
    before = _to_persona(tx, row).profile
    after = validate_profile(replace(before, **{**changes, "facts": {**before.facts, **changes.get("facts", {})}}))
    for name in changes:
        old_value, new_value = getattr(before, name), getattr(after, name)
        if old_value != new_value:
            setattr(row, name, new_value)
            if old_value and name in VERSIONED_FIELDS and not coalesce:
                tx.add(ProfileRevisionRow(persona_id=persona_id, field=name, text=old_value, replaced_at=tx.now))
    return _to_persona(tx, row)


def list_revisions(db: Snapshot, persona_id: int, field: str) -> list[ProfileRevision]:
    """Return the previous values of `field`, newest first."""
    query = select(ProfileRevisionRow).filter_by(persona_id=persona_id, field=field)
    return [row.to_value(ProfileRevision) for row in db.exec(query.order_by(col(ProfileRevisionRow.id).desc()))]


def get_card(db: Snapshot, persona_id: int) -> CharacterCard:
    """Return the persona with its lore and unknown card fields, but without messages or memories."""
    original = db.exec(select(CardRow.original).filter_by(persona_id=persona_id)).first()
    lore = tuple(lorebook.get_entries(db, persona_id).values())
    return CharacterCard(profile=get_persona(db, persona_id).profile, lore=lore, original=original or {})


def create_from_card(
    tx: Transaction, card: CharacterCard, user_name: str, zone: tzinfo, *, fingerprint: str = "", greet: bool = True
) -> Persona:
    profile = card.profile
    name = make_unique_name(tx, profile.name)
    if name != profile.name:
        profile = replace(profile, name=name, nickname=profile.nickname or profile.name)
    persona = create_persona(tx, profile, user_name, zone, greet=greet)
    lorebook.add_entries(tx, persona.id, card.lore)
    tx.add(CardRow(persona_id=persona.id, fingerprint=fingerprint, original=dict(card.original)))
    return persona


def duplicate_persona(tx: Transaction, persona_id: int, user_name: str, zone: tzinfo) -> Persona:
    return create_from_card(tx, get_card(tx, persona_id), user_name, zone)


def get_current_mood(row: PersonaRow, now: datetime) -> Mood | None:
    if not row.mood or row.mood_at is None or abs(now - row.mood_at) >= MOOD_DURATION:
        return None
    return Mood(label=row.mood, energy=row.mood_energy, user_seemed=row.mood_user_seemed)


def _to_persona(db: Snapshot, row: PersonaRow) -> Persona:
    profile = row.to_value(PersonaProfile, other_greetings=tuple(row.other_greetings))
    return Persona(id=row.id, profile=profile, mood=get_current_mood(row, db.now))


def _is_same_name(name: str, other: str) -> bool:
    return name.strip().casefold() == other.casefold()
