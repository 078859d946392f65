"""The window's labels for enum members."""

from enum import Enum

from companion.core.i18n import tr
from companion.core.settings.models import Provider
from companion.core.settings.sections import ThemeMode
from companion.core.types.backups import BackupReason
from companion.core.types.proactive import DecisionOutcome, TriggerKind
from companion.core.types.voice import SpeakMode, SpeechEngine

# One table per enum, because members of different StrEnums compare equal when their values do.
_LABELS: dict[type[Enum], dict[Enum, str]] = {
    TriggerKind: {
        TriggerKind.REMINDER: tr("A reminder that you asked for"),
        TriggerKind.PROMISE: tr("A promise that came due"),
        TriggerKind.PLAN: tr("A plan that you mentioned"),
        TriggerKind.EXPECTATION: tr("News that was expected"),
        TriggerKind.MOMENT: tr("Something that mattered to you"),
        TriggerKind.SILENCE: tr("A long silence"),
    },
    DecisionOutcome: {
        DecisionOutcome.SENT: tr("Wrote to you"),
        DecisionOutcome.NO_TRIGGER: tr("Silent: nothing to bring up"),
        DecisionOutcome.ALREADY_DISCUSSED: tr("Silent: you had already talked about it"),
        DecisionOutcome.PAUSED: tr("Silent: paused"),
        DecisionOutcome.QUIET_HOURS: tr("Silent: quiet hours"),
        DecisionOutcome.GOODBYE: tr("Silent: you said goodbye"),
        DecisionOutcome.SPACE_REQUESTED: tr("Silent: you asked for space"),
        DecisionOutcome.UNANSWERED: tr("Silent: two messages are unanswered"),
        DecisionOutcome.DAILY_LIMIT: tr("Silent: enough for one day"),
        DecisionOutcome.COOLDOWN: tr("Silent: too soon after the last message"),
        DecisionOutcome.BUSY: tr("Silent: you were in the middle of talking"),
        DecisionOutcome.NO_MODEL: tr("Silent: the model didn't answer"),
        DecisionOutcome.REPLY_REJECTED: tr("Silent: what the model wrote wasn't fit to send"),
    },
    BackupReason: {
        BackupReason.AUTOMATIC: tr("Automatic"),
        BackupReason.MANUAL: tr("Made by you"),
        BackupReason.UPDATE: tr("Before an update"),
        BackupReason.REPAIR: tr("Before a repair"),
        BackupReason.RESTORE: tr("Before a restore"),
        BackupReason.DAMAGED: tr("Damaged, and set aside"),
    },
    Provider: {
        Provider.BUILTIN: tr("Built in"),
        Provider.OLLAMA: "Ollama",
        Provider.OPENAI: tr("OpenAI or compatible"),
        Provider.ANTHROPIC: "Anthropic",
    },
    ThemeMode: {ThemeMode.SYSTEM: tr("As the system is"), ThemeMode.LIGHT: tr("Light"), ThemeMode.DARK: tr("Dark")},
    SpeechEngine: {
        SpeechEngine.PIPER: tr("Piper, on this computer"),
        SpeechEngine.SYSTEM: tr("The system's voices"),
        SpeechEngine.OPENAI: tr("OpenAI or compatible"),
        SpeechEngine.FISH: "Fish Audio",
    },
    SpeakMode: {
        SpeakMode.ASKED: tr("Only when I ask"),
        SpeakMode.TALKED: tr("After I have talked"),
        SpeakMode.ALWAYS: tr("Always"),
    },
}


def get_label(member: Enum) -> str:
    """Return the label of `member`, or its capitalised value if its enum has no table."""
    labels = _LABELS.get(type(member))
    return labels[member] if labels else str(member.value).capitalize()
