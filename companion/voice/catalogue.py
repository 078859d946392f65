"""Catalogue of downloadable Piper voices and Whisper speech recognisers."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from companion.core.types.voice import SpeechModel
from companion.voice.whisper_conversion import SOURCE_FILES


@cache
def load_voices() -> dict[str, SpeechModel]:
    return {entry["id"]: _parse_voice_entry(entry) for entry in _read_entries("voice")}


@cache
def load_recognisers() -> dict[str, SpeechModel]:
    return {
        entry["id"]: SpeechModel(
            **entry, repo=f"openai/whisper-{entry['id']}", source_files=SOURCE_FILES, files=("q8_0.bin",)
        )
        for entry in _read_entries("recogniser")
    }


def _parse_voice_entry(entry: dict[str, Any]) -> SpeechModel:
    locale, speaker, quality = entry["id"].split("-")
    model_file = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{entry['id']}.onnx"
    filenames = model_file, f"{model_file}.json"
    return SpeechModel(**entry, repo="rhasspy/piper-voices", source_files=filenames, files=filenames)


def _read_entries(kind: str) -> list[dict[str, Any]]:
    return list(tomllib.loads((files("resources") / "voices.toml").read_text("utf-8"))[kind])
