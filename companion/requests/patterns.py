"""The fast path: reads requests in plain English, and answers to their questions, without a model."""

import re
from collections.abc import Iterator
from dataclasses import replace

from companion.core.patterns import lazy_compile
from companion.core.sentences import find_sentence_spans
from companion.core.types.requests import RequestKind, RequestStatus
from companion.memory.nlp.statements import strip_opening_filler
from companion.proactive.core.reminder_splitter import ReminderSplitter
from companion.proactive.core.schedule_parser import Schedule, has_repetition, parse_schedules, remove_schedule
from companion.requests.request import Request, RequestContext

MAX_SENTENCE_LENGTH = 500
EDGE_SENTENCES = 4
"""In a longer text, which is probably pasted, only this many sentences at each end are read."""
DEFAULT_SNOOZE = "for 10 minutes"


def _compile_pattern(source: str) -> re.Pattern[str]:
    return lazy_compile(source.replace("'", "['’]?"), re.IGNORECASE)


_QUOTATION = lazy_compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|[\"“«][^\"”»]*[\"”»]|\*[^*\n]+\*", re.DOTALL | re.MULTILINE)
_POLITE_OPENING = _compile_pattern(
    r"(?:(?:(?:can|could|would|will) (?:you|u)|i(?: want| need|'d like| would like) you to|please|just|now|no,) )*"
)
_CLOSING = _compile_pattern(r"(?:,? (?:please|pls|thanks|thank you|for me|instead|any ?more|ok(?:ay)?))*[\s.!?]*$")
_UNDO = _compile_pattern(r"undo(?: that| it| this)?$")
_REMINDER_NAME = (
    r"(?:(?P<all>all|both)(?: of)? )?(?:the |my |that |this )?(?P<before>[^,]{0,60}?) ?reminders?"
    r"(?: (?:to|about|for|of) (?P<after>.+?))??"
)
_PRONOUN = r"(?P<pronoun>it|that|this)(?: one)?"
_CANCEL = _compile_pattern(
    r"(?:(?:cancel|delete|remove|stop|drop|clear|forget(?: about)?|(?:turn|switch) off|i (?:don't|no longer) need) "
    rf"{_REMINDER_NAME}|(?:stop reminding|(?:don't|no need to) remind) me(?: (?:to|about|of) (?P<subject>.+?))?"
    rf"|cancel {_PRONOUN})(?:,.*)?$"
)
_MOVE = _compile_pattern(
    rf"(?:(?:move|change|reschedule|push|postpone|delay|shift)(?: back)? (?:{_REMINDER_NAME}|{_PRONOUN})"
    r"(?: back| forward)?(?: (?:(?:to|until) |(?=by |for ))(?P<time>(?:(?! to ).)+))?)$"
)
_MAKE_IT = _compile_pattern(r"make (?:it|that) (?P<time>.+)$")
_SNOOZE = _compile_pattern(
    r"(?:snooze|remind me (?:again|later)\b)(?: (?:it|that|this))?(?P<subject>.*?)(?: reminder)?"
    r"(?: (?P<time>(?:for|by|until|till|in|at|tomorrow|\d+)\b.*))?$"
)
_FORGET = _compile_pattern(
    r"(?:(?:forget|stop remembering|(?:don't|do not) remember)(?P<about> about)?"
    r"|(?:delete|erase|remove)"
    r"(?= (?:\w+ ){0,2}(?:memory|memories|fact)\b| (?:what|everything) (?:i|you)\b)) "
    r"(?:(?:(?P<all>everything|anything|all)(?: that)?|what)"
    r"(?: (?:i(?:'ve| have)?(?: just| ever)? (?:said|told you|mentioned)|you (?:know|remember)))?(?: earlier)?"
    r"(?: about (?P<topic>.+))?"
    r"|(?:the |that |your )?(?:memory|memories|fact)(?: (?:about|of|that) (?P<memory>.+))?"
    r"|i (?:ever )?(?:said|told you|mentioned) (?:that|this|it)"
    r"|(?:that )?i (?:ever )?(?:said|told you|mentioned)(?: that| about)? (?P<told>.+)"
    r"|(?:that|this)(?: (?P<clause>\S+ .+))?|(?P<own>(?:my|i|i'm|our) .+)|(?!it\b|me\b)(?P<other>.+))$"
)
_DELETE_FROM_MEMORY = _compile_pattern(r"^(?:delete|erase|remove) (.+) from your memor(?:y|ies)\b")
_REASON = _compile_pattern(r"(?:[,;—–]| - | because | since | as it).*")
_CORRECT = _compile_pattern(
    r"(?:(?:that|this|it)(?:'s| is| was) (?:wrong|not (?:right|true|correct)|incorrect)|(?:that|this) isn't "
    r"(?:right|true|correct)|you(?:'ve| have)? (?:got|remembered) (?:that|it) wrong|you're wrong|correction)"
    r"(?:[,:;—–]| -|$) ?(?P<subject>.*)$"
)
_REMEMBER = _compile_pattern(
    r"(?:(?:always )?remember|(?:don't|do not|never) forget|(?:keep|bear) in mind|make a note)"
    r"(?:(?: this| that)?: ?(?P<labelled>\S.*)"
    r"|(?:,| that|(?= i| we(?:'re|'ve| are| have)| (?:my|our) .*? (?:are|have|\w+s) ))"
    r" (?P<personal>(?:i|i'm|i've|my|we|our)\b.+|(?<=that )(?-i:[A-Z])\w+ \w+s .+)"
    r"| that (?P<clause>(?:the|\w+(?:'s)?)(?: \w+){0,3}? (?<! i )(?<! we )(?<! you )(?:is|are|has|have)\b.+)"
    r"| (?:to |(?=(?:not|never) to ))(?P<instruction>.+)|(?P<previous> (?:this|that)))$"
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_CHOICE = _compile_pattern(
    rf"\W*(?:(?P<yes>(?:yes|yeah|yep)(?:,? (?:please|that one|do it))?|that one|do it)"
    rf"|(?P<all>both|all)(?: of them)?|(?:the )?(?P<ordinal>{'|'.join(_ORDINALS)}|[1-5])(?: one)?"
    r"|the (?:one about (?P<about>.+?)|(?P<name>.+) one))\W*$"
)


def is_undo_request(text: str) -> bool:
    return bool(_UNDO.match(_strip_courtesies(text)))


def mask_quotations(text: str) -> str:
    """Replace code, quotations and role-play actions with "_", keeping all offsets."""
    return _QUOTATION.sub(lambda quotation: "_" * len(quotation[0]), text)


def list_readable_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of the sentences of `text` that may hold a request."""
    masked = mask_quotations(text)
    spans = [(start, end) for start, end in find_sentence_spans(masked) if masked[start:end].strip("_")]
    edge_spans = sorted({*spans[:EDGE_SENTENCES], *spans[-EDGE_SENTENCES:]})
    return [(start, end) for start, end in edge_spans if end - start <= MAX_SENTENCE_LENGTH]


def parse_requests(context: RequestContext) -> list[Request]:
    return list(_parse_sentences(context)) or _parse_answer(context)


def _parse_sentences(context: RequestContext) -> Iterator[Request]:
    text = context.message.text
    spans = list_readable_spans(text)
    for index, (start, end) in enumerate(spans):
        sentence = text[start:end]
        command = _strip_courtesies(sentence)
        if request := _parse_reminder_change(command, (start, end), context):
            yield request
        elif "remind" in mask_quotations(sentence).lower() and (
            reminders := ReminderSplitter(context.now, context.zone).parse_reminders(sentence)
        ):
            span = start + reminders[0].start, end
            for item in reminders:
                yield Request(kind=RequestKind.REMIND, span=span, subject=item.subject, schedules=item.schedules)
        elif request := _parse_forget(command, (start, end), is_polite="please" in sentence.lower()):
            yield request
        elif match := _CORRECT.match(command):
            if not match["subject"] and index + 1 < len(spans):
                end = spans[index + 1][1]
            subject = match["subject"] or _strip_courtesies(text[spans[index][1] : end].strip())
            yield Request(kind=RequestKind.CORRECT, span=(start, end), subject=subject, is_tentative=not subject)
        elif (match := _REMEMBER.match(command)) and not _is_question(sentence):
            subject = match["labelled"] or match["personal"] or match["clause"] or match["instruction"]
            if match["previous"] and index:
                start = spans[index - 1][0]
                subject = text[slice(*spans[index - 1])]
            is_imperative = bool(match["instruction"])
            yield Request(
                kind=RequestKind.REMEMBER, span=(start, end), subject=subject or "", is_imperative=is_imperative
            )


def _strip_courtesies(sentence: str) -> str:
    command = strip_opening_filler(sentence)
    opening = _POLITE_OPENING.match(command)
    return _CLOSING.sub("", command[opening.end() if opening else 0 :], count=1)


def _is_question(sentence: str) -> bool:
    return "?" in sentence and not re.search(r"\bplease\b|\b(?:could|will|would) you\b", sentence, re.IGNORECASE)


def _parse_reminder_change(command: str, span: tuple[int, int], context: RequestContext) -> Request | None:
    has_referent = bool(context.recent_reminder_ids)
    if match := _CANCEL.match(command) or _MOVE.match(command):
        groups = match.groupdict()
        if match["pronoun"] and not has_referent:
            return None
        return Request(
            kind=RequestKind.MOVE if "time" in groups else RequestKind.CANCEL,
            span=span,
            subject=" ".join(filter(None, map(groups.get, ("before", "after", "subject")))),
            new_time=groups.get("time") or "",
            includes_all=bool(match["all"]),
            is_tentative=command.lower().startswith("don") or bool(match["pronoun"] and "time" in groups),
        )
    if (match := _MAKE_IT.match(command)) and has_referent:
        return Request(kind=RequestKind.MOVE, span=span, new_time=match["time"], is_tentative=True)
    if (match := _SNOOZE.match(command)) and (has_referent or "reminder" in command.lower()):
        if command.lower().startswith("remind") and (match["subject"] or " to " in (match["time"] or "")):
            return None
        new_time = re.sub(r"^(?=\d+ ?(?:m|h))", "for ", match["time"] or DEFAULT_SNOOZE)
        return Request(kind=RequestKind.MOVE, span=span, subject=match["subject"].strip(), new_time=new_time)
    return None


def _parse_forget(command: str, span: tuple[int, int], is_polite: bool) -> Request | None:
    match = _FORGET.match(_REASON.sub("", _DELETE_FROM_MEMORY.sub(r"forget \1", command)))
    if match is None:
        return None
    subject = next(filter(None, match.group("topic", "memory", "told", "clause", "own", "other")), "")
    # "Forget about the diet" and "forget that" usually mean "never mind".
    is_idiom = bool(match["about"] or match["other"]) or match[0].lower() in ("forget that", "forget this")
    return Request(
        kind=RequestKind.FORGET,
        span=span,
        subject=subject,
        includes_all=bool(match["all"]),
        is_tentative=is_idiom and not is_polite,
    )


def _parse_answer(context: RequestContext) -> list[Request]:
    """Read the message as an answer to "When should it come?" or "Do you mean…?"."""
    text = context.message.text
    span = 0, len(text)
    if len(text) > MAX_SENTENCE_LENGTH:
        return []
    for row in context.list_previous_rows(RequestStatus.NEEDS_TIME)[:1]:
        answer = _strip_courtesies(text)
        schedules = parse_schedules(answer, context.now, context.zone)
        # More words make it a statement: "I saw the dentist's new office today".
        is_only_time = len(remove_schedule(answer, context.now, context.zone).split()) <= 2
        if is_only_time and (schedules or has_repetition(answer)):
            request = Request(kind=row.kind, span=span, subject=context.get_previous_subject(row), schedules=schedules)
            return [replace(request, new_time=answer, target_ids=(row.memory_id,)) if row.memory_id else request]
    offers = context.list_previous_rows(RequestStatus.OFFERED)
    if not offers or not (choice := _CHOICE.match(text)):
        return []
    if ordinal := (choice["ordinal"] or "").lower():
        index = int(ordinal) - 1 if ordinal.isdigit() else _ORDINALS.index(ordinal)
        offers = offers[index : index + 1]
    elif choice["yes"] and len(offers) > 1:
        return []
    elif description := choice["about"] or choice["name"]:
        offers = [row for row in offers if description.casefold() in context.offered_texts[row.id].casefold()]
        offers = offers if len(offers) == 1 else []
    return [
        Request(
            kind=row.kind,
            span=span,
            subject=context.get_previous_subject(row),
            schedules=[Schedule(row.due_at, row.recurrence)] if row.due_at else [],
            target_ids=(row.memory_id,),
        )
        for row in offers
        if row.memory_id
    ]
