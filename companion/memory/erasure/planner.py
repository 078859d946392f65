"""Lists the items that an erasure selects or offers, in the database or in a backup."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from sqlmodel import SQLModel, select

from companion.core.clock import from_epoch_seconds
from companion.core.sentences import split_sentences
from companion.core.types.erasure import SPEAKER, ErasureKey
from companion.core.types.memories import DIGEST_KINDS, PAGE_KINDS
from companion.core.types.requests import CREATING_KINDS, RequestStatus
from companion.memory.deletion.evidence_cascade import include_unsupported
from companion.memory.deletion.occurrences import find_occurrences, find_replies, include_predecessors
from companion.memory.erasure.cells import WHOLE_ROW_COLUMNS, get_table, iter_cell_texts
from companion.memory.erasure.fragments import continues_subject, find_clauses, find_fragments
from companion.memory.erasure.phrases import PhraseMatcher, PhraseMatches, Span
from companion.memory.suppression.redaction import find_redacted_messages
from companion.memory.text.similarity import get_term_set
from companion.store.sql import IN_JSON, execute_sql, to_json_array
from companion.store.tables.memories import EvidenceRow, MemoryRow
from companion.store.tables.requests import RequestRow
from companion.store.transaction import Snapshot, is_in

MAX_REPEATED_PHRASES = 40
"""Bounds the search for other occurrences of the chosen rows' sentences, which costs one scan for each."""
_PARENTS = {"memory_version": ("memory", "memory_id"), "alias": ("entity", "entity_id")}
"""A row of these tables is not listed if its parent is, and shares the parent's fate."""


@dataclass(frozen=True, kw_only=True)
class ErasureRequest:
    phrase: PhraseMatcher
    memory_ids: Collection[int] = ()
    message_ids: Collection[int] = ()
    suggested_keys: Collection[ErasureKey] = ()
    """Listed even if nothing else finds them, and unselected by default."""
    get_choice: Callable[[ErasureKey, str], bool | None]
    """Given an item's key and text, returns the user's choice, or None for the default."""


@dataclass(frozen=True)
class Candidate:
    key: ErasureKey
    text: str
    is_default: bool
    is_selected: bool
    time: datetime | None = None


@dataclass
class ErasurePlan:
    candidates: dict[ErasureKey, Candidate] = field(default_factory=dict)
    spans: defaultdict[tuple[str, int, str], dict[Span, str]] = field(default_factory=lambda: defaultdict(dict))
    """For each (table, row id, string), the span and the text of each listed fragment in the string."""
    clauses: dict[int, list[str]] = field(default_factory=dict)
    """By memory id, the clauses of each memory that is listed clause by clause."""
    evidence_ids: set[int] = field(default_factory=set)
    """The evidence whose quote contains erased text."""
    retained_ids: set[int] = field(default_factory=set)
    """The memories that stay although their evidence is erased."""
    chosen_texts: list[str] = field(default_factory=list)
    """The sentences of the rows that the request names by id."""

    def list_selected(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates.values() if candidate.is_selected]

    def get_deleted_ids(self, table: str) -> set[int]:
        keys = {item.key for item in self.list_selected() if item.key.table == table}
        emptied_ids = {
            row_id
            for row_id, clauses in self.clauses.items()
            if keys.issuperset(ErasureKey("memory", row_id, clause) for clause in clauses)
        }
        return {key.row_id for key in keys if not key.fragment} | emptied_ids

    def get_cut_fragments(self, table: str) -> dict[int, set[str]]:
        """Return the selected fragments by row id, for the rows of `table` that are not deleted whole."""
        fragments, deleted_ids = defaultdict(set), self.get_deleted_ids(table)
        for key in (item.key for item in self.list_selected()):
            if key.table == table and key.row_id not in deleted_ids:
                fragments[key.row_id].add(key.fragment)
        return dict(fragments)


def plan_erasure(db: Snapshot, request: ErasureRequest) -> ErasurePlan:
    return _Planner(db, request).build_plan()


class _Planner:
    def __init__(self, db: Snapshot, request: ErasureRequest) -> None:
        self._db = db
        self._request = request
        self._plan = ErasurePlan()

    def build_plan(self) -> ErasurePlan:
        request, plan = self._request, self._plan
        self._add_messages(request.message_ids, True)
        plan.chosen_texts += [text for item in plan.candidates.values() for text in split_sentences(item.text)]
        for row in self._load_memories(request.memory_ids):
            self._add_chosen_memory(row)
        if request.phrase.variants:
            self._add_matches(request.phrase.find_matches)
        if plan.chosen_texts:
            self._add_repetitions(sorted(set(plan.chosen_texts), key=len)[-MAX_REPEATED_PHRASES:])
        self._add_suggestions()
        self._add_messages([reply.id for reply in find_replies(self._db, plan.get_deleted_ids("message"))], False)
        self._find_erased_evidence()
        self._add_dependent_memories()
        self._remove_child_rows()
        return plan

    def _add(self, key: ErasureKey, text: str, is_default: bool, time: datetime | None = None) -> None:
        previous = self._plan.candidates.get(key)
        is_default = is_default or bool(previous and previous.is_default)
        choice = self._request.get_choice(key, text)
        self._plan.candidates[key] = Candidate(key, text, is_default, is_default if choice is None else choice, time)

    def _add_messages(self, ids: Iterable[int], is_default: bool) -> None:
        query = f"SELECT id, text, time FROM message WHERE id {IN_JSON}"
        for message_id, text, time in execute_sql(self._db, query, to_json_array(ids)):
            self._add(ErasureKey("message", message_id), text, is_default, from_epoch_seconds(time))

    def _load_memories(self, ids: Iterable[int]) -> list[MemoryRow]:
        return list(self._db.exec(select(MemoryRow).where(is_in(MemoryRow.id, ids))))

    def _add_whole_memory(self, row: MemoryRow, is_default: bool) -> None:
        if row.id not in self._plan.clauses:
            self._add(ErasureKey("memory", row.id), row.text, is_default, row.said_at)

    def _add_clauses(self, row: MemoryRow, matches: Collection[Span]) -> None:
        """List each clause of `row`, and select those that overlap `matches`. One clause is listed as the row."""
        clauses = find_clauses(row.text)
        is_listed = ErasureKey("memory", row.id) in self._plan.candidates
        if len(clauses) < 2 or is_listed or row.kind in (*DIGEST_KINDS, *PAGE_KINDS):
            self._add_whole_memory(row, bool(matches))
            return
        self._plan.clauses[row.id] = _split_clauses(row.text)
        is_default = False
        for start, end in clauses:
            clause = row.text[start:end]
            has_match = any(start < match_end and end > match_start for match_start, match_end in matches)
            is_default = has_match or (is_default and continues_subject(clause))
            self._add(ErasureKey("memory", row.id, clause), clause, is_default, row.said_at)

    def _add_chosen_memory(self, row: MemoryRow) -> None:
        """Add `row` with its predecessors, evidence, occurrences and derived memories."""
        db, chain_ids = self._db, include_predecessors(self._db, [row.id])
        self._add_clauses(row, [(0, len(row.text))])
        clauses = [self._plan.candidates.get(ErasureKey("memory", row.id, text)) for text in _split_clauses(row.text)]
        erased_texts = [clause.text for clause in clauses if clause and clause.is_selected]
        is_partial = any(clause and not clause.is_selected for clause in clauses)
        erased_terms = get_term_set(" ".join(erased_texts))

        def is_default(text: str) -> bool:
            return not is_partial or bool(get_term_set(text) & erased_terms)

        occurrences = find_occurrences(db, row)
        # Occurrences of a trashed memory are no longer indexed, so find them by their redacted spans.
        message_ids = {*occurrences.message_spans, *(message.id for message in find_redacted_messages(db, chain_ids))}
        self._add_messages(message_ids, False)
        listed = [self._plan.candidates[ErasureKey("message", message_id)] for message_id in message_ids]
        self._add_messages([item.key.row_id for item in listed if is_default(item.text)], True)
        trashed_ids = db.exec(select(MemoryRow.id).where(is_in(MemoryRow.retracted_with, chain_ids)))
        for other in self._load_memories({*chain_ids, *occurrences.memory_ids, *trashed_ids} - {row.id}):
            self._add_whole_memory(other, is_default(other.text))
        for source_id, sentences in occurrences.source_sentences.items():
            for sentence in sentences:
                self._add_literal_fragment(ErasureKey("source", source_id, sentence), is_default(sentence))
        quotes = db.exec(select(EvidenceRow.quote).where(is_in(EvidenceRow.memory_id, chain_ids)))
        self._plan.chosen_texts += erased_texts if is_partial else [row.text, *filter(None, quotes)]

    def _add_repetitions(self, texts: Iterable[str]) -> None:
        """Offer the other rows that contain any of `texts`."""
        matcher = PhraseMatcher.from_phrases(texts)

        def find_matches(text: str) -> PhraseMatches | None:
            matches = matcher.find_matches(text)
            return PhraseMatches([], matches.exact) if matches and matches.exact else None

        self._add_matches(find_matches)

    def _add_matches(self, find_matches: Callable[[str], PhraseMatches | None]) -> None:
        db = self._db
        for message_id, text, time in execute_sql(db, "SELECT id, text, time FROM message"):
            if matches := find_matches(text):
                self._add(ErasureKey("message", message_id), text, bool(matches.exact), from_epoch_seconds(time))
        for name in list_row_texts(db, SPEAKER, 0):
            if matches := find_matches(name):
                self._add(ErasureKey(SPEAKER, 0, name), name, bool(matches.exact))
        rows = execute_sql(db, "SELECT id, title, text FROM memory")
        for row in self._load_memories([key for key, title, text in rows if find_matches(f"{title}\n{text}")]):
            self._add_memory_matches(row, find_matches(row.title), find_matches(row.text))
        for table in SQLModel.metadata.tables.values():
            for column, row_id, text in iter_cell_texts(db, table):
                if not (matches := find_matches(text)):
                    continue
                if WHOLE_ROW_COLUMNS.get(table.name) == column.name:
                    self._add(ErasureKey(table.name, row_id), text, bool(matches.exact))
                else:
                    self._add_fragments(table.name, row_id, text, matches)

    def _add_memory_matches(
        self, row: MemoryRow, in_title: PhraseMatches | None, in_text: PhraseMatches | None
    ) -> None:
        if in_title:
            self._add_whole_memory(row, bool(in_title.exact))
        if in_text and row.kind in PAGE_KINDS:
            self._add_fragments("memory", row.id, row.text, in_text)
        elif in_text:
            self._add_clauses(row, in_text.exact)

    def _add_fragments(self, table: str, row_id: int, text: str, matches: PhraseMatches) -> None:
        for spans, is_default in ((matches.exact, True), (matches.doubtful, False)):
            for start, end in find_fragments(text, spans) if spans else ():
                self._plan.spans[table, row_id, text][start, end] = fragment = text[start:end]
                self._add(ErasureKey(table, row_id, fragment), fragment, is_default)

    def _add_literal_fragment(self, key: ErasureKey, is_default: bool) -> None:
        for text in list_row_texts(self._db, key.table, key.row_id):
            if (start := text.find(key.fragment)) >= 0:
                self._plan.spans[key.table, key.row_id, text][start, start + len(key.fragment)] = key.fragment
                self._add(key, key.fragment, is_default)

    def _add_suggestions(self) -> None:
        keys = [key for key in self._request.suggested_keys if key not in self._plan.candidates]
        self._add_messages([key.row_id for key in keys if key.table == "message"], False)
        for key in (key for key in keys if key.table != "message"):
            row = self._db.get(MemoryRow, key.row_id) if key.table == "memory" else None
            if row and not key.fragment:
                self._add_whole_memory(row, False)
            elif row and row.kind not in PAGE_KINDS:
                self._add_clauses(row, [])
            elif key.fragment:
                self._add_literal_fragment(key, False)
            elif key.table in WHOLE_ROW_COLUMNS:
                for text in list_row_texts(self._db, key.table, key.row_id)[:1]:
                    self._add(key, text, False)

    def _find_erased_evidence(self) -> None:
        """Find the quotes that overlap a cut fragment, or that match the phrase while their origin no longer does."""
        plan, cut_fragments = self._plan, self._plan.get_cut_fragments("source")
        cut_texts = {source_id: "\n".join(fragments) for source_id, fragments in cut_fragments.items()}
        kept_keys = {item.key[:2] for item in plan.candidates.values() if not item.is_selected and item.is_default}
        query = "SELECT id, message_id, source_id, quote FROM evidence WHERE quote != ''"
        for evidence_id, message_id, source_id, quote in execute_sql(self._db, query):
            is_cut = source_id in cut_texts and (
                quote in cut_texts[source_id] or not cut_fragments[source_id].isdisjoint(split_sentences(quote))
            )
            is_kept = ("message", message_id) in kept_keys or ("source", source_id) in kept_keys
            if is_cut or (not is_kept and self._request.phrase.has_exact_match(quote)):
                plan.evidence_ids.add(evidence_id)

    def _add_dependent_memories(self) -> None:
        plan = self._plan
        message_ids, trimmed_ids = plan.get_deleted_ids("message"), set(plan.get_cut_fragments("memory"))
        memory_texts = [item.text for item in plan.list_selected() if item.key.table == "memory"]
        phrase_words = [word for variant in self._request.phrase.variants for word in variant.words]
        erased_terms = get_term_set(" ".join(phrase_words or memory_texts))

        def is_retained(row: MemoryRow) -> bool:
            self._add_whole_memory(row, not self._is_other_fact(row, message_ids, erased_terms))
            candidate = plan.candidates.get(ErasureKey("memory", row.id))
            if not (candidate and candidate.is_selected):
                plan.retained_ids.add(row.id)
            return row.id in plan.retained_ids

        # A requested memory is the user's own, so the evidence cascade below ignores it.
        for row in self._load_memories(_find_requested_ids(self._db, message_ids)):
            is_retained(row)
        # What was derived from a memory may repeat the clause that it loses.
        memory_ids = plan.get_deleted_ids("memory") | (trimmed_ids & plan.clauses.keys())
        include_unsupported(self._db, message_ids, memory_ids, plan.evidence_ids, is_retained)

    def _is_other_fact(self, row: MemoryRow, message_ids: set[int], erased_terms: frozenset[str]) -> bool:
        """Return whether `row` restates only clauses of the erased messages that have none of `erased_terms`."""
        if row.kind in DIGEST_KINDS or row.messages:
            return False
        cited_ids = message_ids.intersection(self._db.exec(select(EvidenceRow.message_id).filter_by(memory_id=row.id)))
        texts = [self._plan.candidates[ErasureKey("message", message_id)].text for message_id in cited_ids]
        clause_terms = [get_term_set(clause) for text in texts for clause in _split_clauses(text)]
        erased = frozenset[str]().union(*(terms for terms in clause_terms if terms & erased_terms))
        other = frozenset[str]().union(*(terms for terms in clause_terms if not terms & erased_terms))
        terms = get_term_set(row.text)
        return bool(erased and terms & (other - erased)) and not terms & (erased - other)

    def _remove_child_rows(self) -> None:
        changed_memory_ids = {
            item.key.row_id for item in self._plan.list_selected() if item.key.table == "memory"
        } & self._plan.clauses.keys()
        for key in [key for key in self._plan.candidates if key.table in _PARENTS]:
            parent_table, column = _PARENTS[key.table]
            (parent_id,) = execute_sql(
                self._db, f"SELECT {column} FROM {key.table} WHERE id = ?", key.row_id
            ).fetchone()
            parent = self._plan.candidates.get(ErasureKey(parent_table, parent_id))
            is_split = parent_table == "memory" and parent_id in changed_memory_ids
            if is_split or (parent and (parent.is_selected or parent.is_default)):
                del self._plan.candidates[key]


def list_row_texts(db: Snapshot, table: str, row_id: int) -> list[str]:
    """Return the strings of one row from which fragments can be cut."""
    if table == SPEAKER:
        return [name for (name,) in execute_sql(db, "SELECT DISTINCT speaker FROM message WHERE speaker != ''")]
    if table in ("memory", "message"):
        return [text for (text,) in execute_sql(db, f"SELECT text FROM {table} WHERE id = ?", row_id)]
    return [text for *_, text in iter_cell_texts(db, get_table(table), row_id)]


def _find_requested_ids(db: Snapshot, message_ids: Collection[int]) -> set[int]:
    """Return the ids of the memories that requests in `message_ids` created."""
    statuses = (RequestStatus.DONE, RequestStatus.SUSPENDED, RequestStatus.UNDONE)
    rows = db.exec(select(RequestRow).where(is_in(RequestRow.message_id, message_ids)))
    return {row.memory_id for row in rows if row.memory_id and row.kind in CREATING_KINDS and row.status in statuses}


def _split_clauses(text: str) -> list[str]:
    return [text[start:end] for start, end in find_clauses(text)]
