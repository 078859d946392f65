"""Declares the persona facts. Their form fields, validation, prompt section and generation derive from `FACTS`."""

from dataclasses import dataclass
from enum import Enum, auto

from companion.core.i18n import tr

MAX_FACT_CHARACTERS = 200


class FactEditorKind(Enum):
    LINE = auto()
    CHOICE = auto()
    """A list of suggestions that also accepts free text."""
    DATE = auto()
    """Stored as YYYY-MM-DD."""
    LANGUAGE = auto()
    TIME_ZONE = auto()
    """Stored as an IANA name."""


@dataclass(frozen=True)
class FactDefinition:
    key: str
    label: str
    editor: FactEditorKind = FactEditorKind.LINE
    suggestions: tuple[str, ...] = ()


FACTS = (
    FactDefinition("full_name", tr("Full name")),
    FactDefinition("gender", tr("Gender"), FactEditorKind.CHOICE, (tr("Woman"), tr("Man"), tr("Non-binary"))),
    FactDefinition("birth_date", tr("Birth date"), FactEditorKind.DATE),
    FactDefinition("ethnicity", tr("Ethnicity")),
    FactDefinition("nationality", tr("Nationality")),
    FactDefinition("native_language", tr("Native language"), FactEditorKind.LANGUAGE),
    FactDefinition("region", tr("Region")),
    FactDefinition(
        "education",
        tr("Education"),
        FactEditorKind.CHOICE,
        (tr("Self-taught"), tr("School"), tr("Apprenticeship"), tr("Bachelor's"), tr("Master's"), tr("Doctorate")),
    ),
    FactDefinition("occupation", tr("Occupation")),
    FactDefinition("field_of_work", tr("Field of work")),
    FactDefinition("location", tr("Location")),
    FactDefinition("time_zone", tr("Time zone"), FactEditorKind.TIME_ZONE),
    FactDefinition(
        "relationship_status",
        tr("Relationship status"),
        FactEditorKind.CHOICE,
        (tr("Single"), tr("In a relationship"), tr("Married"), tr("Divorced"), tr("Widowed")),
    ),
    FactDefinition(
        "life_stage",
        tr("Life stage"),
        FactEditorKind.CHOICE,
        (tr("Studying"), tr("Working"), tr("Raising a family"), tr("Between jobs"), tr("Retired")),
    ),
    FactDefinition("health", tr("Health")),
)
