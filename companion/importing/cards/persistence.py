"""Stores a card as a persona, or a lorebook as a persona's lore, skipping duplicates."""

import hashlib
import json
from dataclasses import replace
from datetime import tzinfo

from sqlmodel import col, select

from companion.core.errors import InputError
from companion.core.i18n import tr, trn
from companion.core.types.personas import CardImportResult, CharacterCard, Lorebook, LoreEntry
from companion.persona import lorebook, repository
from companion.persona.repository import create_from_card, get_card
from companion.store.tables.personas import CardRow
from companion.store.transaction import Transaction

CardOrLorebook = CharacterCard | Lorebook


def store_card(
    tx: Transaction, card: CardOrLorebook, persona_id: int | None, user_name: str, zone: tzinfo, greet: bool = True
) -> CardImportResult:
    """Create a persona from a `CharacterCard`, or add a `Lorebook`'s entries to `persona_id`."""
    if isinstance(card, Lorebook):
        return _store_lorebook(tx, card, persona_id)
    fingerprint = _compute_fingerprint(card)
    # Release 0.1.0 stored cards with recursive scanning off by default.
    fingerprints = [fingerprint, _compute_fingerprint(replace(card, profile=replace(card.profile, lore_chains=False)))]
    matching_ids = tx.exec(select(CardRow.persona_id).where(col(CardRow.fingerprint).in_(fingerprints))).all()
    for row in tx.exec(repository.select_personas()).all():
        if row.id in matching_ids or (
            row.name == card.profile.name and _compute_fingerprint(get_card(tx, row.id)) == fingerprint
        ):
            summary = tr("{name} is already here.").format(name=row.name)
            return CardImportResult(persona_id=row.id, summary=summary, is_new=False)
    persona = create_from_card(tx, card, user_name, zone, fingerprint=fingerprint, greet=greet)
    summary = tr("Added {name}.")
    if count := len(card.lore):
        summary = trn("Added {name}, with {count} lore entry.", "Added {name}, with {count} lore entries.", count)
    return CardImportResult(persona_id=persona.id, summary=summary.format(name=persona.name, count=count), is_new=True)


def _store_lorebook(tx: Transaction, book: Lorebook, persona_id: int | None) -> CardImportResult:
    if persona_id is None:
        raise InputError(tr("A lorebook belongs to a persona."), tr("Make or choose one first."))
    name = repository.require_persona(tx, persona_id).name
    existing_keys = set(map(_get_entry_key, lorebook.get_entries(tx, persona_id).values()))
    new_entries = {_get_entry_key(entry): entry for entry in book.entries if _get_entry_key(entry) not in existing_keys}
    lorebook.add_entries(tx, persona_id, new_entries.values())
    summary = tr("{book} has no lore that is new to {name}.")
    if new_entries:
        summary = trn("Added {count} lore entry to {name}.", "Added {count} lore entries to {name}.", len(new_entries))
    summary = summary.format(count=len(new_entries), name=name, book=book.name)
    return CardImportResult(persona_id=persona_id, summary=summary, is_new=bool(new_entries))


def _get_entry_key(entry: LoreEntry) -> tuple[str, tuple[str, ...]]:
    return entry.content, entry.keys


def _compute_fingerprint(card: CharacterCard) -> str:
    """Hash the content of `card`, independently of its file format. Empty fields count as absent."""
    # The fingerprints that release 0.1.0 stored do not cover `character_note`.
    profile = replace(card.profile, avatar=None, about_user="", character_note="")
    fields = {name: value for name, value in vars(profile).items() if value}
    content = json.dumps([fields, sorted(map(_get_entry_key, card.lore))], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()
