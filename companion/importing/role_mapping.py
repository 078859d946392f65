"""Maps imported speakers to the user, persona or other role."""

from collections.abc import Sequence
from dataclasses import replace

from companion.core.errors import InputError
from companion.core.i18n import tr
from companion.core.types.imports import (
    ImportAnswers,
    ImportPreview,
    Participant,
    ReadOptions,
    ServiceSummary,
    UncertainEncoding,
)
from companion.core.types.messages import Role
from companion.importing.readers.json_stream import normalize_name

_MAX_LISTED_NAMES = 12


def find_participant(participants: Sequence[Participant], name: str) -> Participant | None:
    """Return the participant called `name`, preferring an exact match to a normalized name or handle."""
    key = normalize_name(name)
    matches = [item for item in participants if name and key in map(normalize_name, (item.name, item.handle))]
    return next((participant for participant in matches if participant.name == name), matches[0] if matches else None)


class RoleMapper:
    """Assigns roles from the file's declared roles and the user's `answers`, which take precedence."""

    def __init__(self, summary: ServiceSummary, answers: ImportAnswers) -> None:
        user_name = answers.me.get(summary.service, summary.user_speaker) or ""
        persona_name = answers.as_persona.get(summary.service)
        declared_roles = {participant.name: participant.roles for participant in summary.participants}
        self._user_name, self._persona_name = user_name, persona_name
        selections = ((Role.USER, user_name), (Role.PERSONA, persona_name or ""))
        self._overridden_roles = {
            role for role, name in selections if declared_roles.get(name) and role not in declared_roles[name]
        }
        if persona_name == "":
            self._overridden_roles.add(Role.PERSONA)

    def get_role(self, speaker: str, declared_role: Role | None) -> Role:
        if speaker == self._user_name and (declared_role is None or Role.USER in self._overridden_roles):
            return Role.USER
        if declared_role is Role.USER and declared_role not in self._overridden_roles:
            return declared_role
        if speaker == self._persona_name:
            return Role.PERSONA
        return declared_role if declared_role and declared_role not in self._overridden_roles else Role.OTHER


def validate_answers(preview: ImportPreview, answers: ImportAnswers) -> None:
    if preview.backup and not replace(preview, backup=None).is_empty:
        raise InputError(tr("A backup has to be restored by itself."), tr("Import the other files after it."))
    for summary in preview.services:
        me = answers.me.get(summary.service, summary.user_speaker)
        if me is None:
            message = tr("The file doesn't say which speaker is you: {names}.")
            advice = tr('Say which with --me NAME, or with --me "" if none is.')
            raise InputError(message.format(names=_format_names(summary.participants)), advice)
        if me and me == answers.as_persona.get(summary.service):
            raise InputError(tr("{name} can't be both you and the persona.").format(name=me))
    if preview.ambiguous_date and answers.day_first is None and not answers.year_first:
        if preview.may_be_year_first:
            raise InputError(
                tr("Day and year can't be told apart in dates such as {date}.").format(date=preview.ambiguous_date),
                tr("Say which comes first, with --day-first, --month-first or --year-first."),
            )
        raise InputError(
            tr("Day and month can't be told apart in dates such as {date}.").format(date=preview.ambiguous_date),
            tr("Say which comes first, with --day-first or --month-first."),
        )
    if (uncertain := preview.uncertain_encoding) and uncertain.is_tie and not answers.encoding:
        raise InputError(describe_encodings(uncertain))


def describe_encodings(uncertain: UncertainEncoding) -> str:
    """Return the command line's message for a file whose encoding is uncertain."""
    template = tr("“{excerpt}” with --encoding {name}")
    choices = ", ".join(template.format(**vars(candidate)) for candidate in uncertain.candidates)
    message = tr("The encoding of {file} is uncertain. It reads {choices}.")
    advice = tr("Say which is right.") if uncertain.is_tie else tr("The first was used.")
    return f"{message.format(file=uncertain.file_name, choices=choices)} {advice}"


def build_answers(
    preview: ImportPreview, me: str | None, as_persona: str | None, options: ReadOptions | None
) -> ImportAnswers:
    """Apply the command line's `me` and `as_persona` names to every service in `preview`."""
    user_names, persona_names = (_resolve_name_by_service(preview, name) for name in (me, as_persona))
    return ImportAnswers(me=user_names, as_persona=persona_names, **vars(options or ReadOptions()))


def _resolve_name_by_service(preview: ImportPreview, name: str | None) -> dict[str, str]:
    if not name:
        return {} if name is None else {summary.service: "" for summary in preview.services}
    matches = {summary.service: find_participant(summary.participants, name) for summary in preview.services}
    names = {service: speaker.name for service, speaker in matches.items() if speaker}
    unassigned = [speaker for summary in preview.services for speaker in summary.participants if not speaker.roles]
    if unassigned and not names:
        raise InputError(
            tr("Nobody in the file is called {name}.").format(name=name),
            tr("Its speakers are: {names}.").format(names=_format_names(unassigned)),
        )
    return names


def _format_names(participants: Sequence[Participant]) -> str:
    suffix = "…" if len(participants) > _MAX_LISTED_NAMES else ""
    return ", ".join(participant.name for participant in participants[:_MAX_LISTED_NAMES]) + suffix
