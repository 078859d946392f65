"""The import dialog (file selection, preview, progress and report) and the export dialog."""

import asyncio
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import TypeVar

from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QButtonGroup, QComboBox, QLayout, QPlainTextEdit, QRadioButton, QWidget

from companion.core.errors import CompanionError
from companion.core.i18n import tr
from companion.core.types.imports import ImportAnswers, ImportPreview, ImportReport, ReadOptions
from ui.context import UiContext
from ui.importing.imported_chats_dialog import ImportedChatsDialog, confirm_consolidation
from ui.importing.preview_form import ImportPreviewForm
from ui.widgets.buttons import Button
from ui.widgets.dialogs import StandardDialog, pick_directory, pick_files, pick_save_path, run_dialog
from ui.widgets.layout import CardFrame, EmptyState, clear_layout, make_column, make_row, make_scroll_area
from ui.widgets.progress import ProgressWidget
from ui.widgets.text import Label, StatusLabel

T = TypeVar("T")


def open_import_dialog(context: UiContext, paths: Sequence[Path] = ()) -> None:
    context.run(run_dialog(ImportDialog(context, paths)))


def open_imported_chats(context: UiContext) -> None:
    context.run(run_dialog(ImportedChatsDialog(context, lambda: open_import_dialog(context))))


def open_export_dialog(context: UiContext) -> None:
    context.run(run_dialog(ExportDialog(context)))


class ImportDialog(StandardDialog):
    def __init__(self, context: UiContext, paths: Sequence[Path]) -> None:
        self._page = make_column()
        self._progress = ProgressWidget()
        scroll_area = make_scroll_area(make_column(self._page))
        super().__init__(context.window, tr("Import"), scroll_area, self._progress, action=tr("Import"))
        self._context = context
        self._paths: Sequence[Path] = ()
        self._pending: tuple[ImportPreview, ImportPreviewForm] | None = None
        self._refresh_task: asyncio.Task[None] | None = None
        self._requested_options = ReadOptions()
        self._progress.cancel_button.hide()
        self.setAcceptDrops(True)
        self.resize(580, 520)
        self._show_file_chooser()
        if paths:
            context.run(self._load_preview(paths), self)

    def accept(self) -> None:
        if self._pending:
            self._context.run(self._run_import(self._pending[0], self._pending[1].answers), self)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if not self._progress.isVisible() and any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        self._context.run(self._load_preview(paths), self)

    def _show_page(self, *widgets: QWidget | QLayout | None, cancel_text: str) -> None:
        self._pending = None
        clear_layout(self._page)
        self._page.addLayout(make_column(*widgets, spacing=12))
        self.action_button.hide()
        self.cancel_button.setText(cancel_text)

    def _show_file_chooser(self, problem: str = "") -> None:
        files_button = Button(tr("Choose files…"), lambda: self._context.run(self._choose_files(), self), "primary")
        directory_button = Button(tr("Choose a folder…"), lambda: self._context.run(self._choose_directory(), self))
        description = tr(
            "Drop them here, zipped or not: chats from ChatGPT, Claude, Gemini, Character.AI, Replika, SillyTavern,"
            " WhatsApp, Telegram and more, character cards, documents, or a backup. They are read on this computer."
        )
        paste_button = Button(tr("Paste memories…"), self._show_memory_input)
        empty_state = EmptyState("import", tr("Bring your chats with you"), description, files_button, directory_button)
        cards = _build_problem_cards(tr("That couldn't be imported"), problem.splitlines())
        self._show_page(*cards, empty_state, make_row(None, paste_button, None), cancel_text=tr("Close"))
        files_button.setFocus()

    def _show_memory_input(self) -> None:
        hint = tr("Paste what another app remembers about you, one memory a line. You then review each of them.")
        editor = QPlainTextEdit(tabChangesFocus=True)
        editor.setAccessibleName(tr("Memories"))
        button = Button(tr("Add for review"), lambda: self._context.run(self._import_memories(editor), self), "primary")
        button.setEnabled(False)
        editor.textChanged.connect(lambda: button.setEnabled(bool(editor.toPlainText().strip())))
        self._show_page(Label(hint, wrap=True), editor, button, cancel_text=tr("Cancel"))
        editor.setFocus()

    async def _import_memories(self, editor: QPlainTextEdit) -> None:
        persona_id = self._context.persona.id if self._context.has_persona else None
        operation = self._context.app.imports.import_memory_list(editor.toPlainText(), persona_id)
        if report := await self._run_with_progress(operation, tr("Importing"), ""):
            await self._context.refresh_persona()
            self._show_report(report)

    async def _choose_files(self) -> None:
        if paths := await pick_files(self, tr("Files to import")):
            await self._load_preview(paths)

    async def _choose_directory(self) -> None:
        if directory := await pick_directory(self, tr("Folder to import")):
            await self._load_preview([directory])

    async def _load_preview(self, paths: Sequence[Path]) -> None:
        self._paths, self._requested_options = paths, ReadOptions()
        operation = self._context.app.imports.preview_import(paths, None, self._progress.report_progress)
        preview = await self._run_with_progress(operation, tr("Looking at the files"), tr("Nothing is stored yet."))
        if preview:
            self._show_preview(preview)

    def _show_preview(self, preview: ImportPreview, answers: ImportAnswers | None = None) -> None:
        form = ImportPreviewForm(self._context, preview, answers)
        cards = _build_problem_cards(tr("Will be left out"), preview.skipped + preview.problems)
        cards += _build_problem_cards(tr("Good to know"), preview.notices)
        self._show_page(form, *cards, None, cancel_text=tr("Cancel"))
        self._pending = preview, form
        form.answered.connect(self._on_answered)
        form.options_changed.connect(self._on_options_changed)
        self.action_button.setText(tr("Restore") if preview.backup else tr("Import"))
        self.action_button.show()
        self._on_answered()
        (form.first_unanswered_box or self.action_button).setFocus()

    def _on_answered(self) -> None:
        if self._pending:
            preview, form = self._pending
            is_current = preview.options == self._requested_options
            self.action_button.setEnabled(is_current and form.first_unanswered_box is None)

    def _on_options_changed(self) -> None:
        if self._refresh_task:
            self._refresh_task.cancel()
        if self._pending:
            self._requested_options = self._pending[1].answers.options
            self._refresh_task = self._context.run(self._refresh_preview(self._pending[1]), self)
        self._on_answered()

    async def _refresh_preview(self, form: ImportPreviewForm) -> None:
        """Parse the files again with the form's options, which can change speakers, dates and problems."""
        try:
            preview = await self._context.app.imports.preview_import(self._paths, form.answers.options, lambda _: None)
        except CompanionError as error:
            self._show_file_chooser(str(error))
            return
        if self._pending and self._pending[1] is form:
            focused_name = widget.accessibleName() if (widget := form.focusWidget()) else None
            self._show_preview(preview, form.answers)
            for box in self._pending[1].findChildren(QComboBox):
                if box.accessibleName() == focused_name:
                    box.setFocus()

    async def _run_import(self, preview: ImportPreview, answers: ImportAnswers) -> None:
        context = self._context
        persona_id = context.persona.id if context.has_persona else None
        on_progress = self._progress.report_progress
        operation = context.app.imports.start_import(self._paths, persona_id, preview, answers, on_progress)
        description = tr("If you cancel, what has come in stays, and you can resume or remove it later.")
        try:
            report = await self._run_with_progress(operation, tr("Importing"), "" if preview.backup else description)
        except asyncio.CancelledError:
            if not preview.backup:
                context.show_toast(tr("The import was stopped. Resume or remove it in File > Imported chats."))
            raise
        if report:
            await context.refresh_persona()
            self._show_report(report)

    async def _run_with_progress(self, operation: Awaitable[T], label: str, description: str) -> T | None:
        self._show_page(EmptyState("import", label, description), cancel_text=tr("Cancel"))
        try:
            return await self._progress.track_task(operation, label)
        except CompanionError as error:
            self._show_file_chooser(str(error))
            return None

    def _show_report(self, report: ImportReport) -> None:
        actions = []
        if report.added_count:
            actions.append(Button(tr("See the chats"), self._open_imported_chats, "primary"))
            actions.append(
                Button(tr("Think back on them…"), lambda: self._context.run(self._consolidate_import(report), self))
            )
        left_out = report.skipped + report.problems
        title = tr("All in") if not left_out else tr("Done, with some left out")
        summary = EmptyState("check", title, report.summary, *actions)
        self._show_page(summary, *_build_problem_cards(tr("Left out"), left_out), cancel_text=tr("Done"))
        self.cancel_button.setFocus()

    async def _consolidate_import(self, report: ImportReport) -> None:
        chats = await self._context.app.imports.list_chats(self._context.persona.id, report.import_id)
        if await confirm_consolidation(self._context, self, chats):
            self.reject()

    def _open_imported_chats(self) -> None:
        self.reject()
        open_imported_chats(self._context)


def _build_problem_cards(title: str, problems: Sequence[str]) -> list[QWidget]:
    text = "\n".join(problems)
    if not problems:
        return []
    return [CardFrame(Label(title, "strong"), Label(text, wrap=True, selectable=True), look="notice")]


class ExportDialog(StandardDialog):
    def __init__(self, context: UiContext) -> None:
        super().__init__(context.window, tr("Export"), action=tr("Export…"))
        self._context = context
        zip_hint = tr("All personas, chats, memories and settings, to restore on another computer. It holds no keys.")
        self._formats = [
            (".zip", tr("Everything"), zip_hint),
            (".md", tr("A readable copy"), tr("{name}'s memories and chats, as Markdown.")),
            (".jsonl", tr("The plain transcript"), tr("{name}'s chats, one message a line, for other programs.")),
        ]
        self._format_buttons = QButtonGroup(self)
        for index, (_, title, description) in enumerate(self._formats):
            button, text = QRadioButton(title), description.format(name=context.persona.name)
            button.setChecked(index == 0)
            button.setAccessibleDescription(text)
            self._format_buttons.addButton(button, index)
            self.body.addLayout(make_column(button, make_row(24, Label(text, "dim", wrap=True), spacing=0), spacing=2))
        self._error_label = StatusLabel()
        self._progress = ProgressWidget()
        self._progress.cancel_button.hide()
        self.body.addWidget(Label(tr("The file isn't encrypted: anyone who has it can read it."), "dim", wrap=True))
        self.body.addWidget(self._error_label)
        self.body.addWidget(self._progress)
        self.body.addStretch(1)
        self.resize(520, 380)

    def accept(self) -> None:
        self._context.run(self._run_export(), self)

    async def _run_export(self) -> None:
        context = self._context
        suffix, title, _ = self._formats[self._format_buttons.checkedId()]
        today = context.app.clock.now().astimezone(context.app.clock.get_timezone()).date()
        path = await pick_save_path(self, tr("Export"), f"Companion {today}{suffix}", f"{title} (*{suffix})")
        if path is None:
            return
        if path.suffix.lower() != suffix:
            path = path.with_name(path.name + suffix)
        self.action_button.setEnabled(False)
        try:
            await self._progress.track_task(context.app.imports.export_data(path, context.persona.id), tr("Exporting"))
        except CompanionError as error:
            self._error_label.set_status(str(error))
            self.action_button.setEnabled(True)
        else:
            super().accept()
            context.show_toast(tr("Saved {name}.").format(name=path.name))
