"""Assigns the lorebooks of an import to its character cards."""

from collections.abc import Iterator, Sequence

from companion.core.i18n import tr
from companion.core.types.personas import CharacterCard, Lorebook
from companion.importing.cards.reader import read_card
from companion.importing.files import InputFile
from companion.importing.readers.base import ReadContext, SkipKind
from companion.persona.macros import list_unknown_macros


def read_cards(files: Sequence[InputFile], context: ReadContext) -> Iterator[CharacterCard | Lorebook]:
    """Yield each card followed by the lorebook that it names. A lorebook is stored with the preceding card."""
    lorebooks: list[tuple[InputFile, Lorebook]] = []
    card_files = []
    # Lorebooks are JSON. Other files are read later, so that only one avatar is in memory at a time.
    for file in files:
        with context.catch_file_errors(file.path):
            item = None if file.read_head(2) in (b"\x89P", b"PK", b"\xff\xd8") else read_card(file)
            if isinstance(item, Lorebook):
                lorebooks.append((file, item))
            else:
                card_files.append(file)
    linked_files, card_count, has_world = set[InputFile](), 0, False
    for file in card_files:
        with context.catch_file_errors(file.path):
            card = read_card(file)
            yield _report_macros(card, context)
            if isinstance(card, CharacterCard):
                card_count += 1
                world = card.original["data"]["extensions"].get("world")
                matches = [(source, book) for source, book in lorebooks if world in (source.path.stem, book.name)]
                has_world |= bool(matches)
                linked_files.update(source for source, _ in matches)
                yield from (_report_macros(book, context) for _, book in matches)
                if world and not (matches or card.lore):
                    notice = tr("{name} uses the lorebook “{world}”, which isn't among these files.")
                    context.add_notice(notice.format(name=card.profile.name, world=world))
    for file, book in lorebooks:
        if card_count <= 1 and not has_world:
            yield _report_macros(book, context)
        elif file not in linked_files:
            context.add_skipped(SkipKind.UNLINKED_LORE, name=file.path.name)


def _report_macros(item: CharacterCard | Lorebook, context: ReadContext) -> CharacterCard | Lorebook:
    if isinstance(item, Lorebook):
        name, texts = item.name, [entry.content for entry in item.entries]
    else:
        fields = [value for key, value in vars(item.profile).items() if isinstance(value, str) and key != "notes"]
        name = item.profile.name
        texts = [*fields, *item.profile.other_greetings, *(entry.content for entry in item.lore)]
    if macros := sorted({macro for text in texts for macro in list_unknown_macros(text)}):
        notice = tr("{name} uses macros that Companion doesn't run: {macros}.")
        context.add_notice(notice.format(name=name, macros=", ".join(f"{{{{{macro}}}}}" for macro in macros)))
    return item
