import pytest

from companion.core.errors import InputError, StorageError
from companion.core.settings.file import SettingsChanged, SettingsFile


def test_update_section_publishes_event_and_persists(settings, app_paths, events):
    received_events = []
    events.subscribe(SettingsChanged, received_events.append)
    settings.update_section("user", name="Zoë")
    assert [(event.before.user.name, event.after.user.name) for event in received_events] == [("", "Zoë")]
    assert SettingsFile(app_paths.settings, events).current.user.name == "Zoë"


def test_environment_overrides_file_and_is_not_saved(app_paths, events, monkeypatch):
    monkeypatch.setenv("COMPANION_CHAT__MODEL", "from-environment")
    settings = SettingsFile(app_paths.settings, events)
    settings.update_section("chat", model="stored", context=2048)
    assert (settings.current.chat.model, settings.current.chat.context) == ("from-environment", 2048)
    assert "from-environment" not in app_paths.settings.read_text()


def test_invalid_value_raises_with_key_and_saves_nothing(settings, app_paths):
    with pytest.raises(InputError, match=r"memory\.hot_tokens"):
        settings.update_section("memory", hot_tokens=-1)
    assert settings.current.memory.hot_tokens == 800
    assert not app_paths.settings.exists()


def test_settings_file_accepts_bom_and_crlf(app_paths, events):
    app_paths.settings.write_bytes('{"user":\r\n{"name": "Zoë"}}'.encode("utf-8-sig"))
    assert SettingsFile(app_paths.settings, events).current.user.name == "Zoë"


@pytest.mark.parametrize("content", [b'{"user": ', b"\0\0\0", b"[]", b'{"memory": {"hot_tokens": "lots"}}'])
def test_malformed_file_raises_with_path_and_is_unmodified(app_paths, events, content):
    app_paths.settings.write_bytes(content)
    with pytest.raises(StorageError, match=r"settings\.json"):
        SettingsFile(app_paths.settings, events)
    assert app_paths.settings.read_bytes() == content
