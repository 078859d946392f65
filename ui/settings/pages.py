"""The settings page registry, data page and diagnostics page. An unlisted settings section gets a generated page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from companion.core.i18n import tr
from companion.core.settings.root import Settings
from ui.backups.page import build_backups_page
from ui.context import UiContext
from ui.importing.dialog import open_export_dialog, open_import_dialog
from ui.proactive.page import build_proactive_page
from ui.settings.diagnostics.traces import BackgroundJobsView, TurnTracesView
from ui.settings.diagnostics.usage import TokenUsageView
from ui.settings.form import build_action_row, build_group, build_settings_card, get_section_title
from ui.settings.models_page import build_models_page
from ui.voice.settings_page import build_voice_page
from ui.widgets.buttons import Button, ChipGroup
from ui.widgets.layout import CardFrame, LayoutItem, Separator, make_column


@dataclass(frozen=True)
class SettingsPageSpec:
    name: str
    title: str
    sections: tuple[str, ...] = ()
    builder: Callable[[UiContext], list[LayoutItem]] | None = None
    """If set, builds the page instead of the forms generated from `sections`."""

    def build_content(self, context: UiContext) -> list[LayoutItem]:
        if self.builder:
            return self.builder(context)
        cards = {get_section_title(name): build_settings_card(context, name) for name in self.sections}
        return [card if title == self.title else build_group(title, card) for title, card in cards.items()]


def list_pages() -> list[SettingsPageSpec]:
    leading = [
        SettingsPageSpec("models", tr("Models"), ("chat", "background"), build_models_page),
        SettingsPageSpec("memory", tr("Memory"), ("memory", "recall", "consolidation")),
        SettingsPageSpec("voice", tr("Voice"), builder=build_voice_page),
        SettingsPageSpec("speaking_first", tr("Speaking first"), ("speaking_first",), build_proactive_page),
        SettingsPageSpec("general", tr("General"), ("user", "appearance")),
    ]
    trailing = [
        SettingsPageSpec("data", tr("Your data"), builder=build_data_page),
        SettingsPageSpec("backups", tr("Backups"), builder=build_backups_page),
        SettingsPageSpec("diagnostics", tr("Diagnostics"), builder=build_diagnostics_page),
    ]
    covered = {section for page in (*leading, *trailing) for section in page.sections}
    remaining = (name for name in Settings.model_fields if name not in covered)
    generated = [SettingsPageSpec(name, get_section_title(name), (name,)) for name in remaining]
    return [*leading, *generated, *trailing]


def build_data_page(context: UiContext) -> list[LayoutItem]:
    paths = context.app.paths
    transfer_card = CardFrame(
        build_action_row(
            tr("Bring things in"),
            tr("Chats from other apps, character cards, documents, or a copy made here."),
            Button(tr("Import…"), lambda: open_import_dialog(context)),
        ),
        Separator(),
        build_action_row(
            tr("Take a copy"),
            tr("A readable copy of your chat, or everything in one file for another computer."),
            Button(tr("Export…"), lambda: open_export_dialog(context)),
        ),
        spacing=12,
    )
    directory_card = CardFrame(
        _build_directory_row(tr("Chats and memories"), paths.data),
        Separator(),
        _build_directory_row(tr("Downloaded models"), paths.models),
        Separator(),
        _build_directory_row(tr("Logs, which hold none of your words"), paths.logs),
        spacing=12,
    )
    return [build_group(tr("Import and export"), transfer_card), build_group(tr("On this computer"), directory_card)]


def _build_directory_row(title: str, directory: Path) -> QWidget:
    button = Button(tr("Open folder"), lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(directory)))
    button.setAccessibleName(tr("Open folder: {title}").format(title=title))
    return build_action_row(title, str(directory), button)


def build_diagnostics_page(context: UiContext) -> list[LayoutItem]:
    views: dict[str, QWidget] = {
        tr("Spending"): TokenUsageView(context),
        tr("Replies"): TurnTracesView(context),
        tr("Background work"): BackgroundJobsView(context),
    }
    chips = ChipGroup({name: name for name in views}, tr("Diagnostics"))

    def show_selected_view() -> None:
        for name, view in views.items():
            view.setHidden(name != chips.value)

    page = QWidget()
    page.setLayout(make_column(chips, *views.values(), spacing=16))
    chips.chosen.connect(show_selected_view)
    show_selected_view()
    return [page]
