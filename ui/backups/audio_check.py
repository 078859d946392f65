"""The audio device health check. It needs Qt, so `ui.main` passes it to the CLI."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from companion.core.i18n import tr
from companion.core.types.backups import CheckResult, CheckStatus

if TYPE_CHECKING:
    from companion.core.types.voice import VoiceSettings


def check_audio_devices(choices: Iterable["VoiceSettings"]) -> CheckResult:
    from PySide6.QtCore import QCoreApplication

    from ui.voice.devices import list_device_problems

    if not QCoreApplication.instance():
        QCoreApplication()
    problems = list_device_problems(choices)
    status = CheckStatus.NOTE if problems else CheckStatus.OK
    return CheckResult(tr("Speaker and microphone"), status, " ".join(problems))
