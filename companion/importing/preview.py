"""Parses the input files and computes the statistics of the import preview."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from companion.core.clock import from_epoch_seconds
from companion.core.events import Progress
from companion.core.i18n import tr, trn
from companion.core.text import sanitize_text
from companion.core.types.imports import ImportContext, ImportPreview, Participant, ReadOptions, ServiceSummary
from companion.core.types.messages import Role
from companion.core.types.personas import CharacterCard, Lorebook
from companion.importing.batches import ChatChunk, SessionBounds, read_batches
from companion.importing.cards.worlds import read_cards
from companion.importing.classification import InputClassifier
from companion.importing.documents import MAX_DOCUMENT_BYTES
from companion.importing.files import ExtractedDocument, InputFile, build_size_error
from companion.importing.memory_lists import MAX_LIST_BYTES, MemoryList, parse_memory_lists
from companion.importing.readers.base import ReadContext
from companion.importing.role_mapping import find_participant
from companion.importing.spool import ImportSpool

_FILES_PER_STEP = 50


class ServiceCounter:
    """Accumulates chat, message and speaker statistics for one service."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._chat_count = self._token_count = self._session_count = 0
        self._first_time, self._last_time = float("inf"), float("-inf")
        self._message_counts: Counter[str] = Counter()
        self._roles: defaultdict[str, set[Role]] = defaultdict(set)
        self._handles: dict[str, str] = {}
        self._unassigned: set[str] = set()
        """Speakers without a role in chats that do not identify the user."""
        self._chat_unassigned: set[str] = set()
        self._chat_has_user = self._role_play = False
        self._bounds: SessionBounds | None = None

    def add_chunk(self, chunk: ChatChunk) -> None:
        if chunk.is_first:
            self._end_chat()
            self._chat_count += 1
            self._role_play = bool(chunk.chat.character)
        for name in chunk.sender_names:
            self._message_counts[name] += 0
            self._handles.setdefault(name, "")
            self._chat_unassigned.add(name)
        times = [message.time for message in chunk.messages]
        self._first_time, self._last_time = min(self._first_time, *times), max(self._last_time, *times)
        for message in chunk.messages:
            self._message_counts[message.speaker] += 1
            self._handles[message.speaker] = message.handle
            self._token_count += message.token_count
            if message.role:
                self._roles[message.speaker].add(message.role)
                self._chat_has_user |= message.role is Role.USER
            else:
                self._chat_unassigned.add(message.speaker)
            if not (self._bounds and self._bounds.can_accept(message.time, self._idle_seconds)):
                self._bounds = SessionBounds(message.time, message.time)
                self._session_count += 1
            self._bounds.add_message(message.time, message.token_count)

    def build_summary(self, service: str, user_name: str) -> ServiceSummary:
        self._end_chat()
        speakers = tuple(
            Participant(name=name, message_count=count, roles=frozenset(self._roles[name]), handle=self._handles[name])
            for name, count in self._message_counts.most_common()
        )
        candidates = [speaker for speaker in speakers if speaker.name in self._unassigned]
        declared_users = [speaker for speaker in candidates or speakers if Role.USER in speaker.roles]
        user = declared_users[0] if declared_users else find_participant(candidates, user_name)
        return ServiceSummary(
            service=service,
            chat_count=self._chat_count,
            message_count=self._message_counts.total(),
            token_count=self._token_count,
            session_count=self._session_count,
            first_time=from_epoch_seconds(self._first_time),
            last_time=from_epoch_seconds(self._last_time),
            participants=speakers,
            user_speaker=user.name if user else None if candidates else "",
            role_play=self._role_play,
        )

    def _end_chat(self) -> None:
        if not self._chat_has_user:
            self._unassigned |= self._chat_unassigned
        self._chat_unassigned, self._chat_has_user, self._bounds = set(), False, None


def build_preview(
    paths: Sequence[Path], context: ImportContext, options: ReadOptions
) -> Generator[Progress | ImportPreview, None, None]:
    """Parse `paths` into a spool without writing to the store. Yield progress, then the preview."""
    read_context = ReadContext(context.zone, options, context.now, context.temp_directory)
    spool = ImportSpool(context.temp_directory)
    counters: defaultdict[str, ServiceCounter] = defaultdict(lambda: ServiceCounter(context.idle_seconds))
    progress, count = Progress(tr("Looking at the files"), 0, 0), 0
    cards: list[str] = []
    documents: list[str] = []
    memory_count = 0

    def add_card(card: CharacterCard | Lorebook) -> None:
        spool.append_item(card)
        cards.append(card.profile.name if isinstance(card, CharacterCard) else card.name)

    with ExitStack() as exit_stack:
        classifier = InputClassifier(read_context, exit_stack)
        yield from (progress for _ in islice(classifier.classify_paths(paths), None, None, _FILES_PER_STEP))
        inputs = classifier.inputs
        for card in read_cards(inputs.cards, read_context):
            add_card(card)
            yield progress
        for batch in read_batches(inputs.chats, read_context):
            while read_context.embedded_cards:
                add_card(read_context.embedded_cards.pop(0))
            spool.append_item(batch)
            for chunk in batch:
                counters[chunk.service].add_chunk(chunk)
                count += len(chunk.messages)
            yield Progress(trn("Found {count:,} message", "Found {count:,} messages", count).format(count=count), 0, 0)
        for memories in _read_memory_lists(inputs.memory_lists, read_context):
            spool.append_item(memories)
            memory_count += len(memories.entries)
        for file in inputs.documents:
            with read_context.catch_file_errors(file.path):
                if file.size > MAX_DOCUMENT_BYTES:
                    raise build_size_error(MAX_DOCUMENT_BYTES)
                if not file.read_head(4).startswith((b"%PDF", b"PK\3\4")):
                    read_context.check_encoding(file)
                spool.append_item(file.disk_path or ExtractedDocument(file.path.name, file.read_head(file.size)))
                documents.append(file.path.name)
            yield progress
    for directory in inputs.directories:
        spool.append_item(directory)
    yield ImportPreview(
        services=tuple(counter.build_summary(service, context.user_name) for service, counter in counters.items()),
        cards=tuple(cards),
        documents=tuple(documents),
        directories=tuple(directory.absolute().name for directory in inputs.directories),
        backup=next(iter(inputs.backups), None),
        ambiguous_date=read_context.ambiguous_date,
        uncertain_encoding=read_context.uncertain_encoding,
        options=options,
        problems=read_context.problems,
        skipped=(*classifier.skipped, *read_context.skipped),
        notices=read_context.notices,
        memory_count=memory_count,
        has_plain_text=classifier.has_plain_text,
        may_be_year_first=read_context.may_be_year_first,
        iter_items=spool.iter_items,
    )


def _read_memory_lists(files: Sequence[InputFile], context: ReadContext) -> Iterator[MemoryList]:
    for name, texts in context.memory_texts.items():
        yield from parse_memory_lists(name, texts)
    for file in files:
        with context.catch_file_errors(file.path):
            if file.size > MAX_LIST_BYTES:
                raise build_size_error(MAX_LIST_BYTES)
            context.check_encoding(file)
            with file.open_text() as text:
                yield from parse_memory_lists(sanitize_text(file.path.name), [text.read()])
