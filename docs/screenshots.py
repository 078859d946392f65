"""Renders docs/images from the real app with a synthetic history and scripted replies: python -m docs.screenshots

python -m docs.screenshots DIRECTORY 800 600    renders every screen in both themes, at that size
"""

import asyncio
import os
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PySide6.QtGui import QFont
from PySide6.QtWidgets import QApplication

from companion.core.paths import AppPaths
from companion.core.types.memories import MemoryKind
from companion.core.types.messages import Role
from companion.runtime.app import Companion
from tests.support.clock import ManualClock
from tests.support.filler import generate_filler
from tests.support.memories import insert_message
from tests.support.polling import wait_until
from tests.support.scripted_model import ScriptedModel
from tests.support.services import get_db
from ui.shell.event_loop import QtEventLoop
from ui.shell.shell import WindowController
from ui.shell.window import MainWindow

IMAGES_DIRECTORY = Path(__file__).with_name("images")
PAST_TURNS = {
    88: ("I am allergic to tree nuts.", "Good to know. I'll keep that in mind whenever food comes up."),
    80: ("I broke my wrist skating when I was twelve.", "Ouch. Did you ever skate again?"),
    71: ("I loved the Georgian restaurant by the river.", "Tell me what you ordered!"),
    55: ("I prefer trains to flying.", "More to see, and nobody takes your water away."),
    40: ("My sister Ana is vegetarian.", "Does she cook, or just judge?"),
    24: ("I teach history at a secondary school.", "Which century do they like least?"),
    12: ("I live in Porto now. We finally got the keys!", "Congratulations! What's the first thing you unpacked?"),
    6: ("I am learning Portuguese on Mondays.", "Boa sorte! What was your first full sentence?"),
    2: ("My cat Miso has a check-up tomorrow.", "Poor Miso. Let me know how it goes."),
}
TODAY_TURNS = [
    ("Miso got the all-clear from the vet!", "What a relief! Has she forgiven you for the carrier yet?"),
    (
        "My sister Ana is visiting on Friday. Which restaurant could I take her to?",
        "How about the **Georgian place by the river** that you loved? Ana is vegetarian, and half of that menu is too."
        "\n\nDo ask about the walnut sauces, though, with your nut allergy.",
    ),
]


async def populate_history(app, model, clock):
    app.settings.update_section("user", name="Sam")
    today = clock.now()
    clock.time = today - timedelta(days=90)
    persona = await app.personas.resolve_persona(None)
    await app.search.ensure_embedder()
    chat = app.chat.open(persona.id)
    for days_ago in range(89, -1, -1):
        clock.time = today - timedelta(days=days_ago, minutes=-97 * (days_ago % 7))
        if days_ago % 3 == 0:
            await app.tiers.run_maintenance()
        if days_ago == 4:
            for index, text in enumerate(generate_filler(60)):
                await insert_message(get_db(app), persona.id, text, Role.PERSONA if index % 2 else Role.USER)
        if days_ago == 1:
            await app.memories.create_memory(persona.id, "Ask how the interview went", kind=MemoryKind.PROMISE)
        for user_text, reply in [PAST_TURNS[days_ago]] if days_ago in PAST_TURNS else [] if days_ago else TODAY_TURNS:
            model.replies.append(reply)
            await chat.send(user_text)
            await chat.settled()
            await app.search.drain_index_queue()
            clock.advance(minutes=2)


async def render_screenshots(paths, output_directory, size, all_themes):
    model, clock = ScriptedModel(2048), ManualClock(datetime(2027, 1, 6, 9, 12, tzinfo=UTC))
    app = await Companion.open(paths, clock, lambda _: model)
    window = MainWindow(paths)
    window.resize(*size)
    window.menuBar().hide()
    window.show()
    shell = WindowController(app, window)

    async def wait_until_idle():
        for _ in range(3):
            await asyncio.sleep(0.15)
            await wait_until(lambda: not shell.context._tasks, 120)

    async def save_screenshot(name, *themes):
        for theme in ("light", "dark") if all_themes else themes:
            app.settings.update_section("appearance", theme=theme)
            await wait_until_idle()
            window.grab().save(str(output_directory / f"{name}{'-dark' if theme == 'dark' else ''}.png"))

    try:
        await shell.open()
        await save_screenshot("first-run", "light")
        await populate_history(app, model, clock)
        chat = window.stack.currentWidget()
        await wait_until_idle()
        chat.run_last_action("why")
        await save_screenshot("chat", "light", "dark")
        chat.focus_search()
        chat.search.field.setText("sister")
        await wait_until_idle()
        chat.search.field.returnPressed.emit()
        await save_screenshot("search", "light")
        for name in ("persona", "tiers", "settings"):
            shell.context.show_pane(name)
            await save_screenshot(name, "dark" if name == "tiers" else "light")
        memories = await app.memories.list_live_memories(shell.context.persona.id)
        shell.context.show_memory(next(entry.memory.id for entry in memories if "Porto" in entry.memory.text))
        await save_screenshot("memory", "light")
    finally:
        await shell.close()
        await app.close()


def main(output_directory=IMAGES_DIRECTORY, width=1280, height=800):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication([])
    application.setFont(QFont(["Inter", application.font().family()], 10))
    Path(output_directory).mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        asyncio.Runner(loop_factory=lambda: QtEventLoop(application)) as runner,
    ):
        runner.run(
            render_screenshots(
                AppPaths.from_directory(Path(temp_directory)),
                Path(output_directory),
                (int(width), int(height)),
                output_directory != IMAGES_DIRECTORY,
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
