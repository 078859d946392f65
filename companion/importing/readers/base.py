"""Input and output types shared by all chat readers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from enum import Enum
from functools import partial
from operator import attrgetter
from pathlib import Path

from companion.core.errors import InputError
from companion.core.i18n import tr, trn
from companion.core.text import sanitize_text, truncate_text
from companion.core.types.imports import ReadOptions, UncertainEncoding
from companion.core.types.messages import Role
from companion.core.types.personas import CharacterCard, Lorebook
from companion.importing.files import ArchiveLimitError, InputFile, translate_read_errors

MAX_PROBLEMS = 50
MAX_LINE_PROBLEMS = 20_000
_FAR_FUTURE = datetime(2200, 1, 1, tzinfo=UTC)
_MAX_EXAMPLE_NAMES = 3
_RECORD_ERRORS = (InputError, LookupError, TypeError, AttributeError, RecursionError)


class SkipKind(Enum):
    """A reason to leave out part of the input by design. The value is its description."""

    NOTICE = tr("Notices and deleted messages, which the app wrote")
    SYSTEM = tr("System and tool rows, which nobody said")
    BRANCH = tr("Other versions of edited or regenerated messages")
    REASONING = tr("The model's reasoning and tool use")
    ATTACHMENT = tr("Pictures and other attachments")
    NON_TEXT_PART = tr("Parts of messages that aren't speech, such as pictures or reasoning")
    EMPTY = tr("Messages with no text")
    PREAMBLE = tr("Lines before the first message")
    EMPTY_FILE = tr("Chat files with no messages")
    CHAT_LORE = tr("Lore entries that belong to a single chat")
    UNLINKED_LORE = tr("Lorebooks that no character here names (import one by itself to give it to a persona)")
    ATTACHED_FILE = tr("Documents attached to chats (import them by themselves to keep them)")
    UNKNOWN_FILE = tr("Files that aren't a chat, card or document")


class AccountNameRegistry:
    """Assigns each account id a stable, unique display name."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._used_names: set[str] = set()

    def get_name(self, account_id: str, display_name: str) -> str:
        display_name = display_name.strip() or tr("Deleted account")
        if not account_id:
            return display_name
        if account_id not in self._names:
            is_taken = display_name in self._used_names
            self._names[account_id] = f"{display_name} ({account_id})" if is_taken else display_name
            self._used_names.add(display_name)
        return self._names[account_id]


def format_forwarded_name(name: str) -> str:
    """Return the speaker name for a forwarded message whose original author is `name`."""
    return tr("{name} (forwarded)").format(name=name or tr("Someone"))


@dataclass(slots=True)
class ParsedMessage:
    speaker: str
    text: str
    time: datetime
    """Naive if the file specifies no time zone."""
    id: str | None = None
    role: Role | None = None
    """None if the file does not specify a role."""
    handle: str = ""
    identity: str = ""
    """Deduplication key that survives edits and later exports. If empty, `time` and `text` are used."""
    is_undated: bool = False
    """True if `time` is the file's date, which changes when the file is copied."""

    def __reduce__(self) -> tuple[type["ParsedMessage"], tuple[object, ...]]:
        """Pickle the values only, which is several times faster than the default for slots."""
        return ParsedMessage, attrgetter(*self.__match_args__)(self)


@dataclass(frozen=True, kw_only=True)
class ParsedChat:
    title: str
    messages: Iterable[ParsedMessage]
    """Single-pass; must be consumed before the reader advances to the next chat."""
    key: str | None = None
    """Stable across exports. If None, the chat is identified by its message fingerprints."""
    may_overlap: bool = False
    """May duplicate another chat's messages, as a branch or an exported transcript does."""
    shares_identities: bool = False
    """May duplicate another chat's messages, which are then matched by `identity` only."""
    character: str = ""
    """For role-play chats, the name of the character."""

    @property
    def may_branch(self) -> bool:
        """Whether messages that another chat has stored also belong to this one."""
        return bool(self.key) and (self.may_overlap or self.shares_identities)


@dataclass
class ReadContext:
    """Parsing options and accumulated problems for one pass over the input files."""

    zone: tzinfo
    options: ReadOptions = field(default_factory=ReadOptions)
    now: datetime = _FAR_FUTURE
    temp_directory: Path | None = None
    ambiguous_date: str = ""
    uncertain_encoding: UncertainEncoding | None = None
    accounts: defaultdict[str, AccountNameRegistry] = field(default_factory=lambda: defaultdict(AccountNameRegistry))
    """Keyed by service, because one chat can span several files."""
    may_be_year_first: bool = False
    """Whether `ambiguous_date` can also be read with the year first."""
    current_name: str = ""
    """The name of the file being read, to which skipped parts are attributed."""
    seen_names: set[str] = field(default_factory=set)
    """The names of all archives and directories in the input."""
    embedded_cards: list[CharacterCard | Lorebook] = field(default_factory=list)
    """Cards found in chat files. The consumer removes them."""
    memory_texts: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """The distinct texts of other apps' memories, by source name."""
    sender_names: set[str] = field(default_factory=set)
    """Senders of polls, forwards, attachments or pasted text, who may have no message of their own."""
    problem_count: int = 0
    _skip_counts: Counter[SkipKind] = field(default_factory=Counter)
    _skip_names: defaultdict[SkipKind, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _notices: dict[str, None] = field(default_factory=dict)
    _problems: list[str] = field(default_factory=list)
    _omitted_count: int = 0
    _line_problem_counts: Counter[object] = field(default_factory=Counter)

    @property
    def problems(self) -> tuple[str, ...]:
        overflow_text = trn("…and {count:,} more problem.", "…and {count:,} more problems.", self._omitted_count)
        return (*self._problems, *([overflow_text.format(count=self._omitted_count)] if self._omitted_count else []))

    @property
    def skipped(self) -> tuple[str, ...]:
        lines = []
        for kind, count in self._skip_counts.items():
            names = list(self._skip_names[kind])
            examples = ", ".join(names[:_MAX_EXAMPLE_NAMES]) + ("…" if len(names) > _MAX_EXAMPLE_NAMES else "")
            template = tr("{description}: {count:,} left out ({names}).")
            lines.append(sanitize_text(template.format(description=kind.value, count=count, names=examples)))
        return tuple(lines)

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._notices)

    def add_skipped(self, kind: SkipKind, count: int = 1, name: str = "") -> None:
        if count > 0:
            self._skip_counts[kind] += count
            if len(self._skip_names[kind]) <= _MAX_EXAMPLE_NAMES:
                self._skip_names[kind][name or self.current_name] = None

    def add_notice(self, notice: str) -> None:
        if len(self._notices) < MAX_PROBLEMS and notice not in self._notices:
            self._notices[sanitize_text(notice)] = None

    def add_memories(self, service: str, text: str) -> None:
        self.memory_texts[tr("What {service} remembered").format(service=service)][text] = None
        notice = tr("The memories in {file} go to the review queue, and are skipped in recall until you accept them.")
        self.add_notice(notice.format(file=self.current_name))

    def add_problem(self, location: object, cause: object) -> None:
        self.add_problems([f"{location}: {cause}"])

    def add_problems(self, problems: Sequence[str]) -> None:
        self.problem_count += len(problems)
        capacity = MAX_PROBLEMS - len(self._problems)
        self._problems += map(sanitize_text, problems[:capacity])
        self._omitted_count += len(problems[capacity:])

    def add_line_problem(self, file: InputFile, line_number: int, cause: object) -> None:
        self._line_problem_counts[file.path] += 1
        if self._line_problem_counts[file.path] > MAX_LINE_PROBLEMS:
            raise InputError(tr("Too many of its lines can't be read, so the rest of it was left out."))
        self.add_problem(tr("{file}, line {number}").format(file=file.path, number=line_number), cause)

    def iter_lines(self, file: InputFile) -> Iterator[str]:
        """Yield the lines of `file`, recording a problem for each that is too long."""
        return file.iter_lines(partial(self.add_line_problem, file))

    def check_encoding(self, file: InputFile) -> None:
        """Record the first uncertain encoding, or the first that needs an answer."""
        detected, recorded = file.encoding, self.uncertain_encoding
        if detected.candidates and (recorded is None or detected.is_tie > recorded.is_tie):
            self.uncertain_encoding = UncertainEncoding(
                sanitize_text(file.path.name), detected.candidates, detected.is_tie
            )

    @contextmanager
    def catch_file_errors(self, location: object, is_nested: bool = False) -> Iterator[None]:
        """Record a read error as a problem at `location` and suppress it, so that the import continues."""
        try:
            with translate_read_errors():
                yield
        except InputError as error:
            if is_nested and isinstance(error, ArchiveLimitError):
                raise
            self.add_problem(location, error)

    def catch_record_errors(self, file: InputFile, label: str, name: object) -> AbstractContextManager[None]:
        """Record and suppress errors from a conversation or message whose JSON has an unexpected structure."""
        return _RecordErrorHandler(self, file, label, name)


@dataclass(slots=True)
class _RecordErrorHandler:
    """A class, because one is entered for each message and `contextmanager` is several times slower."""

    context: ReadContext
    file: InputFile
    label: str
    name: object

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, _RECORD_ERRORS):
            return False
        cause = error if isinstance(error, InputError) else tr("Something in it is missing or of the wrong kind.")
        label = self.label.format(name=truncate_text(str(self.name), 60))
        self.context.add_problem(f"{self.file.path}, {label}", cause)
        return True


@dataclass(frozen=True)
class ChatFormat:
    service: str
    matches: Callable[[str], object]
    """Called with the file's leading text; truthy if the file has this format."""
    read_chats: Callable[[InputFile, ReadContext], Iterator[ParsedChat]]
    role_play: bool = False
    has_chats: bool = True
    """False for a file of an export that holds something else, which it reports to the `ReadContext`."""
    get_part_order: Callable[[InputFile], int] | None = None
    """The sort key for the files of one directory, if a chat can span several."""
    measure_coverage: Callable[[str], float] | None = None
    """For plain text formats, which a document can resemble: the share of the leading text that is chat."""
