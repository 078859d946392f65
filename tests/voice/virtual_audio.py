"""A private PulseAudio server, with helpers that feed its microphone and record its speaker."""

import asyncio
import atexit
import os
import shutil
import subprocess
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

import numpy as np

from companion.core.types.voice import INPUT_SAMPLE_RATE, AudioClip

AUDIBLE_AMPLITUDE = 300
_RAW_PCM_OPTIONS = ("--raw", "--format=s16le", "--channels=1", "--latency-msec=10")


@cache
def start_server():
    """Start PulseAudio. Call before any Qt device query, since Qt connects only once per process."""
    directory = tempfile.mkdtemp(prefix="sound")
    socket = Path(directory, "socket")
    os.environ.update(PULSE_SERVER=f"unix:{socket}", PULSE_COOKIE=f"{directory}/cookie", QT_AUDIO_BACKEND="pulseaudio")
    modules = (
        "module-null-sink sink_name=speaker norewinds=1 sink_properties=device.description=Speaker",
        "module-null-sink sink_name=mouth norewinds=1 sink_properties=device.description=Mouth",
        "module-remap-source master=mouth.monitor source_name=mic source_properties=device.description=Microphone",
        f"module-native-protocol-unix auth-anonymous=1 socket={socket}",
    )
    command = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
    command += [f"--load={module}" for module in modules]
    environment = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"), directory)
    environment["DBUS_SESSION_BUS_ADDRESS"] = environment["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={directory}/none"
    server = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
    atexit.register(lambda: (server.terminate(), server.wait(), shutil.rmtree(directory)))
    while not socket.exists():
        assert server.poll() is None, f"pulseaudio exited before creating {socket}"
        time.sleep(0.02)
    run_pactl("set-default-sink", "speaker")
    run_pactl("set-default-source", "mic")


def pytest_collection_finish(session):
    if shutil.which("pulseaudio") and any("virtual_audio" in item.fixturenames for item in session.items):
        start_server()


def run_pactl(*arguments):
    return subprocess.run(["pactl", *arguments], check=True, capture_output=True, text=True).stdout.strip()


class VirtualAudio:
    def __init__(self):
        start_server()
        self._modules = []
        self._capture_process = subprocess.Popen(
            ["parec", "--device=speaker.monitor", f"--rate={INPUT_SAMPLE_RATE}", *_RAW_PCM_OPTIONS],
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.clear_recording()
        self._capture_thread = threading.Thread(target=self._capture_output)
        self._capture_thread.start()

    def clear_recording(self):
        self._buffer = bytearray()
        self.first_sound_time = self.last_sound_time = None

    @property
    def recording(self):
        return AudioClip(bytes(self._buffer))

    @property
    def is_microphone_open(self):
        """Whether a recording stream exists besides this object's own capture stream."""
        return run_pactl("list", "short", "source-outputs").count("protocol-native") > 1

    async def feed_microphone(self, clip):
        command = ["pacat", "--device=mouth", f"--rate={clip.sample_rate}", *_RAW_PCM_OPTIONS[:3], "--latency-msec=300"]
        await asyncio.to_thread(subprocess.run, command, input=clip.samples, check=True)

    def load_module(self, module, *arguments):
        self._modules.append(run_pactl("load-module", module, *arguments))

    def unload_modules(self):
        while self._modules:
            run_pactl("unload-module", self._modules.pop())

    def close(self):
        self.unload_modules()
        with self._capture_process:
            self._capture_process.terminate()
            self._capture_thread.join()

    def _capture_output(self):
        while samples := self._capture_process.stdout.read(8192):
            self._buffer += samples
            if np.frombuffer(samples, np.int16, len(samples) // 2).max(initial=0) > AUDIBLE_AMPLITUDE:
                self.last_sound_time = time.monotonic()
                self.first_sound_time = self.first_sound_time or self.last_sound_time
