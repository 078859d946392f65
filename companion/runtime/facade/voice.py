"""Facade for speech synthesis, transcription, speech models and voice clones."""

from companion.runtime.voice_service import VoiceService
from companion.runtime.wiring.services import AppServices
from companion.voice import catalogue, engine_selection, vad
from companion.voice.sentence_stream import SentenceStream


class VoiceFacade:
    def __init__(self, services: AppServices) -> None:
        service = VoiceService(services)
        self.get_choice = service.get_choice
        self.update_choice = service.update_choice
        self.synthesize_sentence = service.synthesize_sentence
        self.delete_clone = service.delete_clone
        self.check_voices = service.check_voices
        self.close = service.close
        self.transcribe_clip = service.engines.transcribe_clip
        self.preload_models = service.engines.preload_models
        self.has_key = service.engines.hosted.has_key
        self.set_key = service.engines.hosted.set_key
        self.list_clones = service.engines.hosted.list_clones
        self.create_clone = service.engines.hosted.create_clone
        self.list_missing_models = service.engines.local.list_missing_models
        self.is_downloaded = service.engines.local.is_installed
        self.download_model = service.engines.local.install_model
        self.remove_model = service.engines.local.remove_model
        self.get_locality = engine_selection.get_locality
        self.get_voices = catalogue.load_voices
        self.get_recognisers = catalogue.load_recognisers
        self.has_voice = vad.has_voice
        self.create_detector = vad.VoiceActivityDetector
        self.create_sentence_stream = SentenceStream
