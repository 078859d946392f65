"""Has the model read a request that the patterns cannot. Code then checks its words and computes the time."""

from dataclasses import replace
from typing import Literal

from companion.core.i18n import tr
from companion.core.ports import ChoiceQuestion, StructuredClient
from companion.core.sentences import find_sentence_spans
from companion.core.text import escape_for_prompt, truncate_text
from companion.core.types.requests import RequestKind, RequestStatus
from companion.memory.grounding.schemas import ResponseSchema, define_list, define_string
from companion.proactive.core.schedule_parser import parse_schedules
from companion.requests.request import Request, RequestContext
from companion.requests.targets import compute_coverage

MAX_INPUT_LENGTH = 500
MAX_RESPONSE_TOKENS = 300
MAX_FURTHER_REMINDERS = 3
MIN_PROBABILITY = 0.6

_REQUEST_QUESTION = ChoiceQuestion(
    purpose=tr("Reading requests"),
    instructions="Does the message tell the listener to set, move or cancel a reminder, or to remember, forget or "
    "correct a fact? Answer Yes or No.",
    examples=(
        ("Siempre olvido las llaves", "No"),
        ("Sag mir um 8 Bescheid, dass ich los muss", "Yes"),
        ("Tu te souviens de notre voyage ?", "No"),
        ("Esquece que eu moro em Braga", "Yes"),
    ),
)
_CLAIM_QUESTION = ChoiceQuestion(
    purpose=tr("Reading requests"),
    instructions="Does the speaker say that they have set a reminder or will remind the listener? Answer Yes or No.",
    examples=(("Eso me recuerda a mi abuela.", "No"), ("Klar, ich sage dir um 8 Bescheid.", "Yes")),
)
_INSTRUCTIONS = """Read a message to an assistant, in any language. Answer in JSON.
action: remind (set a reminder), move or cancel (an existing reminder), remember or forget (a fact), correct (a wrong \
fact), or none (anything else, such as statements and questions).
subject: the task or fact, copied from the message in its language, without the time.
when: the time, translated to English, or "" if none is given.
more: any further reminders that it asks for, usually none.
Erinnere mich jeden Montag um 18 Uhr an den Müll
{"action":"remind","subject":"den Müll","when":"every Monday at 18:00","more":[]}
Oublie que j'ai un chien
{"action":"forget","subject":"j'ai un chien","when":"","more":[]}
Ricordami il pane alle 9 e la posta alle 11
{"action":"remind","subject":"il pane","when":"at 9:00","more":[{"subject":"la posta","when":"at 11:00"}]}
Siempre olvido las llaves
{"action":"none","subject":"","when":"","more":[]}"""


class _FurtherReminder(ResponseSchema):
    subject: str = define_string(100)
    when: str = define_string(60)


class _RequestReading(ResponseSchema):
    action: Literal["none", "remind", "move", "cancel", "remember", "forget", "correct"] = "none"
    subject: str = define_string(200)
    when: str = define_string(60)
    more: list[_FurtherReminder] = define_list(MAX_FURTHER_REMINDERS)


async def is_request(client: StructuredClient, text: str) -> bool:
    return (await client.request_probabilities(_REQUEST_QUESTION, _format_input(text)))["Yes"] >= MIN_PROBABILITY


async def is_reminder_claim(client: StructuredClient, text: str) -> bool:
    return (await client.request_probabilities(_CLAIM_QUESTION, _format_input(text)))["Yes"] >= MIN_PROBABILITY


async def read_requests(client: StructuredClient, context: RequestContext, span: tuple[int, int]) -> list[Request]:
    """Read the text at `span`. If it may answer "When should it come?", read it together with that request."""
    text = context.message.text[slice(*span)]
    question = next(iter(context.list_previous_rows(RequestStatus.NEEDS_TIME)), None)
    earlier_text = context.previous_message.text if question and context.previous_message else ""
    input_text = f"{_format_input(earlier_text)} {_format_input(text)}".strip()
    reading = await client.request_response(
        tr("Reading requests"), _INSTRUCTIONS, input_text, _RequestReading, MAX_RESPONSE_TOKENS
    )
    if reading.action == "none":
        return []
    kind, subject = RequestKind(reading.action), reading.subject.strip()
    if subject and compute_coverage(subject, input_text) < 1:
        subject = text  # The model translated or invented words.
    sentence_spans = [(span[0] + start, span[0] + end) for start, end in find_sentence_spans(text)]
    # Other sentences stay available as evidence.
    span = next((item for item in sentence_spans if subject and subject in context.message.text[slice(*item)]), span)
    schedules = parse_schedules(reading.when, context.now, context.zone) if kind is RequestKind.REMIND else []
    request = Request(kind=kind, span=span, subject=subject, schedules=schedules, new_time=reading.when)
    if question and kind is question.kind:
        if not reading.when:
            return []
        return [replace(request, target_ids=(question.memory_id,) if question.memory_id else ())]
    if kind is RequestKind.REMIND:
        return [request, *_list_further_reminders(reading, request, context)]
    # Without a subject, "forget it" in another language would delete what was last said.
    return [replace(request, is_tentative=not subject)]


def _list_further_reminders(reading: _RequestReading, first: Request, context: RequestContext) -> list[Request]:
    """Return the reminders in `reading.more` whose words are in the message and that don't repeat `first`."""
    text = context.message.text[slice(*first.span)]
    pairs = dict.fromkeys((item.subject.strip(), item.when) for item in reading.more[:MAX_FURTHER_REMINDERS])
    return [
        replace(first, subject=subject, schedules=parse_schedules(when, context.now, context.zone), new_time=when)
        for subject, when in pairs
        if compute_coverage(subject, text) == 1 and (subject, when) != (first.subject, first.new_time)
    ]


def _format_input(text: str) -> str:
    return escape_for_prompt(truncate_text(text, MAX_INPUT_LENGTH))
