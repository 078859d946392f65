"""Confirmation and download of the speech models that voice features require."""

from companion.core.i18n import tr
from companion.core.types.voice import SpeechModel, VoiceSettings
from ui.context import UiContext
from ui.settings.model_status import ModelStatusView
from ui.widgets.dialogs import confirm_action


async def ensure_models(context: UiContext, status: ModelStatusView, settings: VoiceSettings, **uses: bool) -> bool:
    """Confirm and download the models missing for `uses` (`speaking`, `listening`). Return False if declined."""
    if missing_models := context.app.voice.list_missing_models(settings, **uses):
        labels = (tr("{name}, {size} MB").format(name=model.name, size=model.megabytes) for model in missing_models)
        text = tr("This runs on your computer, and is downloaded from Hugging Face once:\n\n{models}")
        text = text.format(models="\n".join(f"• {label}" for label in labels))
        if not await confirm_action(context.window, tr("Download for voice?"), text, tr("Download"), danger=False):
            return False
    for model in missing_models:
        await download_model(context, status, model)
    return True


async def download_model(context: UiContext, status: ModelStatusView, model: SpeechModel) -> None:
    await status.track_progress(context.app.voice.download_model(model, status.report_progress), model.name)
