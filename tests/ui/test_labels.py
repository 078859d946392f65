import pytest

from companion.core.settings.models import Provider
from companion.core.settings.sections import ThemeMode
from companion.core.types.messages import Role
from ui.labels import _LABELS, get_label


@pytest.mark.parametrize("enum_type", _LABELS)
def test_every_member_has_distinct_label(enum_type):
    assert len({get_label(member) for member in enum_type}) == len(enum_type)


def test_get_label_uses_table_or_capitalised_value():
    assert get_label(Provider.BUILTIN) == "Built in"
    assert get_label(ThemeMode.SYSTEM) == "As the system is"
    assert get_label(Role.USER) == "User"
