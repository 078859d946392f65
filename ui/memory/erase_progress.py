"""Shows in the status bar how far an erasure has got through the backups."""

from PySide6.QtWidgets import QMainWindow, QProgressBar

from companion.core.i18n import tr
from companion.core.types.erasure import ErasureProgress
from ui.context import UiContext
from ui.widgets.text import Label


def show_erasure_progress(context: UiContext, window: QMainWindow) -> None:
    """Add a status bar to `window` that is visible only while some backup still holds erased text."""
    label, bar = Label(look="dim"), QProgressBar(textVisible=False)
    bar.setAccessibleName(tr("Erasing from backups"))
    bar.setFixedWidth(160)
    status_bar = window.statusBar()
    status_bar.setSizeGripEnabled(False)
    status_bar.setContentsMargins(16, 4, 16, 4)
    status_bar.addWidget(label, 1)
    status_bar.addWidget(bar)
    status_bar.hide()

    def on_progress(progress: ErasureProgress) -> None:
        if progress.has_failed:
            text = tr("Erased from {done} of {total} backups. Companion will try the rest again.")
        else:
            text = tr("Erasing from backups: {done} of {total} done. You can carry on, or quit.")
        label.setText(text.format(done=progress.done, total=progress.total))
        bar.setRange(0, progress.total)
        bar.setValue(progress.done)
        status_bar.setVisible(progress.done < progress.total)

    context.subscribe(ErasureProgress, on_progress, status_bar)
