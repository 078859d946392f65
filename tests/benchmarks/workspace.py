"""Times syncing a directory of 5,000 files: initially, unchanged, and with one file edited.

python -m tests.benchmarks.workspace
"""

import asyncio
import tempfile
import time
from pathlib import Path

from companion.core.paths import AppPaths
from companion.core.types.personas import PersonaProfile
from companion.memory.workspace.scanner import MTIME_RESOLUTION_SECONDS
from companion.runtime.app import Companion

FILE_COUNT = 5000


async def main():
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory, "notes")
        for number in range(FILE_COUNT):
            file = directory / f"part {number % 50}" / f"{number}.md"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"# Note {number}\n\nThe crate numbered {number} is on shelf {number % 97}.\n")
        await asyncio.sleep(MTIME_RESOLUTION_SECONDS)
        app = await Companion.open(AppPaths.from_directory(Path(temp_directory, "home")))
        try:
            persona = await app.personas.create_persona(PersonaProfile(name="Robin"))
            for label in ("first", "unchanged", "one edited"):
                if label == "one edited":
                    file.write_text("The crate has been sold.")
                wall, cpu = time.perf_counter(), time.process_time()
                report = await app.workspace.add_directory(persona.id, directory, watch=False)
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
                print(f"{label:<11}{wall:6.2f} s ({cpu:.2f} s of CPU)  {report.summary}")
        finally:
            await app.close()


if __name__ == "__main__":
    asyncio.run(main())
