"""Benchmarks the window on 100,000 messages and 20,000 memories: python -m tests.benchmarks.window

Each measurement launches the app in a subprocess, as a user does. Only the chat model is scripted.
The first run builds the dataset, which takes minutes. Optional arguments set the message and memory counts.
"""

import asyncio
import os
import sys
import time
import traceback

STAGES = {"First paint": 0.5, "Recent history, and a place to write": 1, "Ready to send": "none"}


def run_benchmark(sizes):
    import statistics
    import subprocess
    import tempfile
    from pathlib import Path

    from tests.benchmarks.large_dataset import copy_large_dataset

    with tempfile.TemporaryDirectory() as directory:
        paths = copy_large_dataset(Path(directory), *sizes)
        environment = {"QT_QPA_PLATFORM": "offscreen"} | os.environ | {"COMPANION_HOME": directory}

        def run_child(mode, **options):
            command = [sys.executable, "-m", __spec__.name, mode, str(time.time())]
            return subprocess.run(command, env=environment, check=True, text=True, **options).stdout

        def time_startup():
            *timings, quit_at = map(float, run_child("start", stdout=subprocess.PIPE).split())
            return *timings, time.time() - quit_at

        samples = [time_startup() for _ in range(3)]
        *timings, quit_seconds = map(statistics.median, zip(*samples, strict=True))
        for (stage, target), seconds, cpu_seconds in zip(STAGES.items(), timings[::2], timings[1::2], strict=True):
            print(f"{stage}: {seconds:.2f} s, {cpu_seconds:.2f} s of work (target {target})")
        print(f"Quitting: {quit_seconds:.2f} s (target 2)", flush=True)
        run_child("use")
        if (log := paths.logs / "companion.log").exists():
            print(f"The app logged:\n{log.read_text()}")


def launch_and_measure(mode, launch_time):
    """Launch the app and measure `mode`. Extra imports are deferred until startup has been timed."""
    from PySide6.QtWidgets import QTextBrowser

    from ui.shell import launch

    if mode == "use":
        from tests.benchmarks.window_scenarios import WindowBenchmark

        benchmark = WindowBenchmark()

    async def drive_window(window):
        try:
            await window.painted.wait()
            timings = [time.time() - launch_time, time.process_time()]
            while not any(text.isVisible() for text in window.findChildren(QTextBrowser)):
                await asyncio.sleep(0.005)
            timings += [time.time() - launch_time, time.process_time()]
            while not (transcript := getattr(window.stack.currentWidget(), "transcript", None)):
                await asyncio.sleep(0.005)
            await transcript.loaded.wait()
            window.repaint()
            timings += [time.time() - launch_time, time.process_time()]
            if mode == "use":
                await benchmark.run(window)
            else:
                await asyncio.sleep(1)
                print(*timings, time.time(), flush=True)
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            window.quit()

    class DrivenWindow(launch.MainWindow):
        def showEvent(self, event):
            self.task = asyncio.ensure_future(drive_window(self))

    launch.MainWindow = DrivenWindow
    launch.launch_window()


if __name__ == "__main__":
    if sys.argv[1:2] in (["start"], ["use"]):
        launch_and_measure(sys.argv[1], float(sys.argv[2]))
    else:
        run_benchmark([int(size) for size in sys.argv[1:]])
