from datetime import UTC, datetime

import pytest

from companion.core.types.messages import Role
from companion.memory.recall.query import parse_query
from companion.memory.recall.segment_table import Author

NAMES = [Author(Role.USER, "Will Turner"), Author(Role.PERSONA, "Robin"), Author(Role.OTHER, "Ada")]
NOW = datetime(2026, 6, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "roles", "terms"),
    [
        ("Where does Will work?", [Role.USER], ["work"]),
        ("Will you cook?", [Role.PERSONA], ["cook"]),
        ("What is Robin's hobby?", [Role.PERSONA], ["hobbi"]),
        ("Robin, where do I work?", [Role.USER], ["work"]),
        ("Do you remember where I work?", [Role.USER], ["work"]),
        ("Did I see a robin?", [Role.USER], ["see", "robin"]),
        ("What did Ada cook for me?", [Role.OTHER, Role.USER], ["ada", "cook"]),
        ("What did we talk about yesterday?", [], []),
    ],
)
def test_parse_query_extracts_subjects_and_terms(text, roles, terms):
    query = parse_query(text, (), NAMES, NOW, UTC)
    assert ([author.role for author in query.subjects], query.terms) == (roles, terms)


@pytest.mark.parametrize(
    ("text", "is_follow_up"), [("and her?", True), ("When was that?", True), ("Where do I work?", False)]
)
def test_only_follow_up_query_gets_context_terms(text, is_follow_up):
    assert ("lisbon" in parse_query(text, ["Ines moved to Lisbon"], NAMES, NOW, UTC).context_terms) == is_follow_up
