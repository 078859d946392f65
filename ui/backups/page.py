"""The Backups settings page: the health check and the list of backups to restore."""

from collections.abc import Awaitable
from functools import partial

from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from companion.core.errors import CompanionError
from companion.core.i18n import format_size, tr
from companion.core.types.backups import Backup, BackupReason, BackupsChanged, CheckStatus
from ui.backups.audio_check import check_audio_devices
from ui.context import UiContext
from ui.labels import get_label
from ui.settings.form import build_action_row, build_group
from ui.widgets.buttons import Button
from ui.widgets.dialogs import confirm_action, show_text
from ui.widgets.formatting import format_date, format_time
from ui.widgets.layout import CardFrame, LayoutItem, Separator, clear_layout, make_column
from ui.widgets.progress import ProgressWidget
from ui.widgets.reloader import DataReloader
from ui.widgets.text import Label, LabelLook


def build_backups_page(context: UiContext) -> list[LayoutItem]:
    return [
        build_group(tr("Is all well?"), _HealthCheckCard(context)),
        build_group(tr("Kept on this computer"), _BackupListCard(context)),
    ]


class _HealthCheckCard(CardFrame):
    def __init__(self, context: UiContext) -> None:
        self._context = context
        self._button = Button(tr("Check now"), self._start_check)
        self._progress = ProgressWidget()
        self._results = make_column()
        hint = tr("Chats, memories, backups, search, the models and sound. What can be repaired is repaired.")
        super().__init__(build_action_row(tr("Check everything"), hint, self._button), self._progress, self._results)

    def _start_check(self) -> None:
        # The task has no owner, because a salvage deletes every pane.
        self._context.run(self._run_check())

    async def _run_check(self) -> None:
        clear_layout(self._results)
        self._button.setEnabled(False)
        try:
            check = self._context.app.backups.run_health_check(self._progress.report_progress, check_audio_devices)
            lines = [(str(result), result.status) for result in await self._progress.track_task(check)]
        except CompanionError as error:
            lines = [(str(error), CheckStatus.PROBLEM)]
        finally:
            if isValid(self):
                self._button.setEnabled(True)
        if not (isValid(self) and self.isVisible()):
            await show_text(self._context.window, tr("What the check found"), "\n\n".join(text for text, _ in lines))
        for text, status in lines if isValid(self) else ():
            look: LabelLook = "error" if status is CheckStatus.PROBLEM else "body"
            self._results.addWidget(Label(text, look, wrap=True, selectable=True))


class _BackupListCard(CardFrame):
    def __init__(self, context: UiContext) -> None:
        self._context = context
        self._progress = ProgressWidget()
        self._rows = make_column(spacing=12)
        hint = tr("At most once an hour, when something has changed. Older ones are thinned, and go after 100 days.")
        button = Button(tr("Back up now"), lambda: context.run(self._create_backup(), self))
        header = build_action_row(tr("Backups make themselves"), hint, button)
        super().__init__(header, self._progress, self._rows, spacing=12)
        context.subscribe(BackupsChanged, DataReloader(context, self, self._load_backups).force_reload, self)

    async def _load_backups(self) -> None:
        backups = await self._context.app.backups.list_backups()
        clear_layout(self._rows)
        for backup in backups:
            self._rows.addWidget(Separator())
            self._rows.addWidget(self._make_row(backup))

    def _make_row(self, backup: Backup) -> QWidget:
        details = f"{get_label(backup.reason)} · {format_size(max(backup.size_bytes, 1_000_000))}"
        if backup.reason is BackupReason.DAMAGED:
            button = Button(tr("Delete…"), lambda: self._context.run(self._delete_damaged_copy(backup), self))
            button.setAccessibleName(tr("Delete {name}").format(name=backup.path.name))
            return build_action_row(self._format_time(backup), f"{details} · {backup.path.name}", button)
        button = Button(tr("Restore…"), partial(self._start_restore, backup))
        button.setAccessibleName(tr("Restore the backup of {time}").format(time=self._format_time(backup)))
        return build_action_row(self._format_time(backup), details, button)

    def _format_time(self, backup: Backup) -> str:
        clock = self._context.app.clock
        return f"{format_date(backup.time, clock)}, {format_time(backup.time, clock)}"

    async def _create_backup(self) -> None:
        await self._progress.track_task(self._context.app.backups.create_backup(), tr("Backing up"))
        self._context.show_toast(tr("Backed up"))

    async def _delete_damaged_copy(self, backup: Backup) -> None:
        name = backup.path.name
        warning = tr("{name} may hold the only copy of messages that couldn't be read. Deleting it can't be undone.")
        if await confirm_action(self, tr("Delete this damaged copy?"), warning.format(name=name), tr("Delete")):
            await self._context.app.backups.delete_damaged_copy(name)

    def _start_restore(self, backup: Backup) -> None:
        # The task has no owner, because a restore deletes every pane.
        self._context.run(self._restore_backup(backup))

    async def _restore_backup(self, backup: Backup) -> None:
        context, timestamp = self._context, self._format_time(backup)
        warning = tr(
            "Every persona, chat and memory goes back to how it was then. "
            "What is here now is backed up first, so you can return to it."
        )
        if await confirm_action(self, tr("Go back to {time}?").format(time=timestamp), warning, tr("Restore")):
            restore = _run_with_window_disabled(context.window, context.app.backups.restore_backup(backup))
            await self._progress.track_task(restore, tr("Restoring"))
            context.show_toast(tr("Restored the backup of {time}").format(time=timestamp))


async def _run_with_window_disabled(window: QWidget, operation: Awaitable[None]) -> None:
    """Block input during `operation`: a change made meanwhile would be in neither the backup nor the restored data."""
    window.setEnabled(False)
    try:
        await operation
    finally:
        window.setEnabled(True)
