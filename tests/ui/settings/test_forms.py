import pytest
from PySide6.QtWidgets import QAbstractButton, QScrollArea, QWidget

from companion.core.events import EventBus
from companion.core.settings.file import SettingsFile
from companion.core.settings.root import Settings
from tests.support.polling import wait_until
from tests.ui.driver import (
    click_button,
    find_by_name,
    find_visible,
    get_ui_text,
    press_keys,
    wait_for_dialog,
    wait_for_widget,
)
from tests.ui.settings.helpers import open_page, submit_text
from ui.settings.pages import list_pages
from ui.theme.theme import get_colour

HOT_BUDGET_LABEL = "Room for hot memories"


async def test_every_setting_has_editor_and_pages_fit_minimum_size(context, app):
    app.settings.update_section("background", model="second.gguf")
    names = set()
    for page in list_pages():
        pane = open_page(context, page.title)
        context.window.resize(724, 570)
        await wait_until(lambda pane=pane: pane.width() == 724)
        area = find_visible(pane, QScrollArea)[0]
        assert area.widget().minimumSizeHint().width() <= area.viewport().width(), page.title
        names |= {widget.accessibleName() for widget in pane.findChildren(QWidget)}
        assert all(button.accessibleName() or button.text() for button in find_visible(pane, QAbstractButton))
    declared_titles = {
        field.title for section in Settings.model_fields.values() for field in section.annotation.model_fields.values()
    }
    assert declared_titles <= names


async def test_change_is_applied_and_persisted(context, app):
    pane = open_page(context, "Memory")
    submit_text(await wait_for_widget(pane, HOT_BUDGET_LABEL), "1,200")
    await click_button(pane, "Ask before remembering")
    saved_settings = SettingsFile(app.paths.settings, EventBus()).current.memory
    assert (saved_settings.hot_tokens, saved_settings.ask_first) == (1200, True)
    assert app.settings.current.memory == saved_settings
    submit_text(await wait_for_widget(pane, HOT_BUDGET_LABEL), "")
    assert (await wait_for_widget(pane, HOT_BUDGET_LABEL)).text() == "800"


@pytest.mark.parametrize("text", ["5", "many", "800.5", "nan", "1e99"])
async def test_invalid_value_shows_error_and_is_not_saved(context, app, text):
    pane = open_page(context, "Memory")
    submit_text(await wait_for_widget(pane, HOT_BUDGET_LABEL), text)
    assert "Enter a whole number from 100 to 8,000." in get_ui_text(pane)
    assert app.settings.current.memory.hot_tokens == 800


async def test_external_change_updates_editor(context, app):
    pane = open_page(context, "Memory")
    app.settings.update_section("memory", hot_tokens=900)
    assert (await wait_for_widget(pane, HOT_BUDGET_LABEL)).text() == "900"


async def test_environment_override_disables_editor(context, app, monkeypatch):
    monkeypatch.setenv("COMPANION_MEMORY__HOT_TOKENS", "500")
    app.settings.update_section("memory")
    pane = open_page(context, "Memory")
    [field] = find_by_name(pane, HOT_BUDGET_LABEL)
    assert (field.text(), field.isEnabled()) == ("500", False)
    assert "Set by the environment: COMPANION_MEMORY__HOT_TOKENS" in get_ui_text(pane)


async def test_theme_changes_by_keyboard(context):
    menu = await wait_for_widget(open_page(context, "General"), "Theme")
    press_keys(menu, "Down")
    assert get_colour("window").lightness() > 200
    press_keys(menu, "Down")
    assert get_colour("window").lightness() < 50


@pytest.mark.parametrize("action", ["Import", "Export"])
async def test_data_page_shows_path_and_opens_dialogs(context, app, action):
    pane = open_page(context, "Your data")
    assert str(app.paths.data) in get_ui_text(pane)
    await click_button(pane, f"{action}…")
    assert action in (await wait_for_dialog(pane)).windowTitle()
