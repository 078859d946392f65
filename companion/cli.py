"""The command-line interface: parses arguments, calls the facade and prints results."""

import asyncio
import io
import json
import logging
import os
import re
import sys
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from companion.core.errors import CompanionError, StorageError
from companion.core.events import BackgroundFailure, Progress
from companion.core.garbage_collection import suspend_gc
from companion.core.i18n import tr, trn
from companion.core.logs import start_logging
from companion.core.paths import AppPaths
from companion.core.reply_printer import ReplyPrinter
from companion.core.request_wording import describe_result
from companion.core.types.backups import CheckStatus
from companion.core.types.erasure import ErasePreview, ErasureKey, ErasureProgress
from companion.core.types.imports import ContentKind
from companion.core.types.proactive import ProactiveMessageSent
from companion.core.types.profile import SECTION_TITLES
from companion.core.types.requests import RequestsHandled
from companion.core.types.turns import ReplyUpdated, TurnEnded

if TYPE_CHECKING:
    from companion.runtime.app import Companion
    from companion.runtime.health_check import AudioCheck

CommandHandler = Callable[["Companion", int, Namespace], Awaitable[bool]]
"""Takes the app, the persona id and the parsed arguments, and returns True on success."""

log = logging.getLogger(__name__)
INTERRUPTED_EXIT_CODE = 130
_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def main(argv: Sequence[str], check_sound: "AudioCheck") -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    arguments = _build_parser().parse_args(argv, Namespace(check_sound=check_sound))
    try:
        return 0 if asyncio.run(_run_with_recovery(arguments)) else 1
    except CompanionError as error:
        _print_stderr(str(error))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_CODE
    except BrokenPipeError:
        # The pipe's reader has exited. Redirect stdout so that the flush at exit doesn't raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception:
        log.exception("Unhandled exception in a CLI command")
        log_directory = AppPaths.from_environment().logs
        _print_stderr(tr("Something unexpected went wrong. The details are in {folder}.").format(folder=log_directory))
        return 1


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="companion", description=tr("With no command, opens the window."))
    parser.add_argument("--version", action="version", version=version("companion-desktop"))
    persona_help = tr("the persona to use, if not the current one")
    parser.add_argument("--persona", dest="persona_first", metavar="NAME", help=persona_help)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: CommandHandler, description: str) -> ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.add_argument("--persona", metavar="NAME", help=persona_help)
        subparser.set_defaults(run=handler)
        return subparser

    add_command("chat", _run_chat, tr("talk: one turn for each line of standard input"))

    importer = add_command("import", _run_import, tr("import chats, character cards, documents, folders or a backup"))
    importer.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    importer.add_argument("--me", metavar="NAME", help=tr("the speaker who is you"))
    importer.add_argument("--as-persona", metavar="NAME", help=tr("the speaker whose words count as the persona's"))
    date_order = importer.add_mutually_exclusive_group()
    date_order.add_argument("--day-first", action="store_const", const=True, help=tr("01/02 is 1 February"))
    date_order.add_argument(
        "--month-first", dest="day_first", action="store_const", const=False, help=tr("01/02 is 2 January")
    )
    date_order.add_argument("--year-first", action="store_true", help=tr("24/3/15 is 15 March 2024"))
    kinds = [kind.value for kind in ContentKind]
    importer.add_argument("--read-as", choices=kinds, help=tr("what plain text files are, whatever they look like"))
    encoding_help = tr("the encoding of text files that aren't Unicode, such as windows-1254")
    importer.add_argument("--encoding", metavar="NAME", help=encoding_help)

    recall = add_command("recall", _run_recall, tr("show what a text would bring to mind"))
    recall.add_argument("query", nargs="?", metavar="QUERY", help=tr("if left out, each line of standard input"))
    recall.add_argument("--limit", type=_parse_positive_int, metavar="N", help=tr("the most hits to show"))
    memories = add_command("memories", _run_memories, tr("list the live memories"))
    about = add_command("about", _run_about, tr("show what the persona knows about you"))
    about.add_argument("--timeline", action="store_true", help=tr("show your events and changes instead"))
    for subparser in (recall, memories, about):
        subparser.add_argument("--json", action="store_true", help=tr("print one JSON object a line"))

    add_command("remember", _run_remember, tr("add a memory as your own")).add_argument("text", metavar="TEXT")
    erase = add_command("erase", _run_erase, tr("show, then erase for good, everything that contains a text"))
    erase.add_argument("text", metavar="TEXT")
    erase.add_argument("--yes", action="store_true", help=tr("erase what is ticked by default, without asking"))
    add_command("maintain", _run_maintain, tr("close the open session, think back on those that wait, and tidy up"))
    export = add_command(
        "export", _run_export, tr("write a transcript (.jsonl), a readable copy (.md) or everything (.zip)")
    )
    export.add_argument("path", type=Path, metavar="PATH")
    check = add_command(
        "check", _run_check, tr("check the store, backups, search, models and sound, and repair what can be")
    )
    check.add_argument("--yes", action="store_true", help=tr("if the store won't open, recover it without asking"))
    check.add_argument(
        "--delete-damaged", action="append", default=[], metavar="NAME", help=tr("delete this damaged copy for good")
    )
    return parser


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(tr("must be a whole number, 1 or more"))
    return int(text)


async def _run_with_recovery(arguments: Namespace) -> bool:
    with suspend_gc():
        from companion.runtime.recovery import RecoveryPlan

    paths = AppPaths.from_environment()
    start_logging(paths)
    try:
        return await _run_command(paths, arguments)
    except CompanionError as error:
        if arguments.run is not _run_check or not (recovery := await RecoveryPlan.from_error(error, paths)):
            raise
    _print_stderr(str(recovery))
    if not await _confirm_action(arguments, tr("{action}? [y/N]").format(action=recovery.action_label)):
        return False
    _print_stdout(await recovery.recover_store())
    return await _run_command(paths, arguments)


async def _run_command(paths: AppPaths, arguments: Namespace) -> bool:
    with suspend_gc():
        from companion.runtime.app import Companion

    try:
        app = await Companion.open(paths)
    except (StorageError, OSError) as error:
        # Subclasses report a damaged or locked store, which a copy would not fix.
        is_unwritable = type(error) is StorageError or isinstance(error, OSError)
        if not (is_unwritable and arguments.run is _run_export and paths.database.exists()):
            raise
        from companion.runtime.detached_export import export_from_copy

        await export_from_copy(paths, arguments.path, arguments.persona or arguments.persona_first)
        _print_stdout(tr("Wrote {path}").format(path=arguments.path))
        return True
    try:
        persona = await app.personas.resolve_persona(arguments.persona or arguments.persona_first)
        handler: CommandHandler = arguments.run
        return await handler(app, persona.id, arguments)
    finally:
        await app.close()


async def _run_chat(app: "Companion", persona_id: int, _: Namespace) -> bool:
    await app.models.ensure_model(_show_progress, _print_stderr)
    await _fetch_embedder(app)
    app.start()
    warm_up_task = asyncio.create_task(_warm_up_models(app))
    conversation = app.chat.open(persona_id)
    printer, failures = ReplyPrinter(partial(_print_stdout, end="")), []

    def print_event(event: object) -> None:
        if isinstance(event, ReplyUpdated):
            printer.update_text(event.text)
        elif isinstance(event, TurnEnded):
            printer.end_reply()
            if event.failure:
                failures.append(event.failure)
                _print_stderr(event.failure)

    def print_results(event: RequestsHandled) -> None:
        for result in event.results:
            _print_stderr(describe_result(result, app.clock.get_timezone()))

    conversation.subscribe(print_event)
    app.events.subscribe(RequestsHandled, print_results)
    app.events.subscribe(ProactiveMessageSent, lambda event: _print_stderr(event.text))
    async for line in _read_input_lines():
        if line:
            printer.is_buffering = await app.models.may_retract_reply()
            await conversation.send_message(line)
            await conversation.wait_until_idle()
    await conversation.wait_for_reviews()
    warm_up_task.cancel()
    return not failures


async def _warm_up_models(app: "Companion") -> None:
    """Load the models while the user types. Errors are suppressed because the first turn reports them."""
    with suppress(CompanionError):
        await app.models.preload_model()


async def _run_import(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    await _fetch_embedder(app)
    report = await app.imports.import_files(
        arguments.paths,
        persona_id,
        me=arguments.me,
        as_persona=arguments.as_persona,
        day_first=arguments.day_first,
        year_first=arguments.year_first,
        encoding=arguments.encoding,
        read_as=arguments.read_as,
        on_progress=_show_progress,
    )
    _print_stdout("\n".join([report.summary, *report.skipped]))
    for line in (*report.notices, *report.problems):
        _print_stderr(line)
    return not report.problems


async def _run_recall(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    async def print_hits(query: str) -> None:
        hits = await app.search.recall_hits(persona_id, query, arguments.limit)
        if arguments.json:
            field_names = ("text", "kind", "score", "reason", "role", "speaker")
            _print_json(
                hits=[
                    {name: getattr(hit, name) for name in field_names}
                    | {"time": hit.time.isoformat(), "ids": hit.imported_ids, "newer": [m.text for m in hit.newer]}
                    for hit in hits
                ]
            )
            return
        for hit in hits:
            local_time = hit.time.astimezone(app.clock.get_timezone())
            _print_stdout(f"{local_time:%Y-%m-%d}  {hit.speaker or hit.role or hit.kind}: {hit.text}")
            for replacement in hit.newer:
                _print_stdout("    " + tr("since then: {text}").format(text=replacement.text))
        if not hits:
            _print_stderr(tr("Nothing comes to mind."))

    if arguments.query is not None:
        await print_hits(arguments.query)
    else:
        async for line in _read_input_lines():
            await print_hits(line)
    return True


async def _run_memories(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    for entry in await app.memories.list_live_memories(persona_id):
        memory = entry.memory
        if arguments.json:
            field_names = ("id", "text", "title", "kind", "tier", "importance", "pin", "subject", "origin", "section")
            _print_json(
                **{name: getattr(memory, name) for name in field_names},
                quotes=entry.quotes,
                time=memory.said_at.isoformat(),
                starts=memory.starts_at and memory.starts_at.astimezone(app.clock.get_timezone()).isoformat(),
            )
        else:
            _print_stdout(f"{memory.tier:<4}  {memory.kind:<11}  {memory.title or memory.text}")
    return True


async def _run_about(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    await app.profile.assign_sections()
    if arguments.timeline:
        entries = await app.profile.list_timeline(persona_id, 0, sys.maxsize)
        lines = [
            (f"{entry.time.astimezone(app.clock.get_timezone()):%Y-%m}", entry.memory, entry.time) for entry in entries
        ]
    else:
        pages = await app.profile.load_sections(persona_id, dict.fromkeys(SECTION_TITLES, sys.maxsize))
        lines = [(SECTION_TITLES[page.section], memory, memory.said_at) for page in pages for memory in page.memories]
    previous_heading = None
    for heading, memory, time in lines:
        if arguments.json:
            _print_json(id=memory.id, text=memory.text, section=memory.section, time=time.isoformat())
        else:
            _print_stdout(("" if heading == previous_heading else f"{heading}\n") + f"  {memory.text}")
        previous_heading = heading
    if not lines:
        _print_stderr(tr("Nothing here yet."))
    return True


async def _run_remember(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    memory = await app.memories.create_memory(persona_id, arguments.text)
    _print_stdout(tr("Remembered: {text}").format(text=memory.text))
    return True


async def _run_erase(app: "Companion", _: int, arguments: Namespace) -> bool:
    choices: dict[ErasureKey, bool] = {}
    async with aclosing(_read_input_lines()) as lines:
        while True:
            preview = await app.memories.preview_erasure(phrase=arguments.text, choices=choices)
            _print_erase_preview(preview)
            if arguments.yes:
                break
            _print_stderr(tr("Erase what is ticked for good? It can't be undone. [y/N, or numbers to tick or untick]"))
            answer = (await anext(lines, "")).lower()
            if answer in ("y", "yes"):
                break
            items_by_number = {str(number): item for number, item in enumerate(preview.items, 1)}
            numbers = answer.replace(",", " ").split()
            if not numbers or not all(map(str.isdecimal, numbers)):
                _print_stderr(tr("Nothing was erased."))
                return False
            for number in numbers:
                if item := items_by_number.get(number):
                    choices[item.key] = not item.is_selected
                else:
                    _print_stderr(tr("There is no row {number}.").format(number=number))
    app.events.subscribe(BackgroundFailure, lambda failure: _print_stderr(failure.message))
    label = tr("Erasing from backups")
    app.events.subscribe(ErasureProgress, lambda event: _show_progress(Progress(label, event.done, event.total)))
    await app.memories.erase_content(phrase=arguments.text, choices=choices)
    _print_stdout(tr("Erased."))
    if count := len(preview.offered):
        message = trn(
            "{count} row was not ticked, and stays. To tick it, erase again without --yes.",
            "{count} rows were not ticked, and stay. To tick them, erase again without --yes.",
            count,
        )
        _print_stdout(message.format(count=count))
    return True


def _print_erase_preview(preview: ErasePreview) -> None:
    if not preview.items:
        _print_stdout(tr("Nothing here contains that text, though a backup may."))
    for number, item in enumerate(preview.items, 1):
        mark = "x" if item.is_selected else " "
        _print_stdout(f"{number:>3} [{mark}] {item.label.lower()}: {' '.join(item.text.split())}")


async def _run_maintain(app: "Companion", persona_id: int, _: Namespace) -> bool:
    await _fetch_embedder(app)
    await app.models.refresh_locality()
    report = await app.consolidation.consolidate_now(persona_id)
    _print_stdout(report.summary)
    _print_stdout((await app.tiers.run_maintenance()).summary)
    await app.search.drain_index_queue(_show_progress)
    errors = report.errors or tuple(filter(None, [await app.consolidation.assign_sections(persona_id)]))
    await app.memories.finish_erasures()
    await app.backups.create_backup_if_due()
    for error in errors:
        _print_stderr(error)
    return not errors


async def _run_export(app: "Companion", persona_id: int, arguments: Namespace) -> bool:
    await app.imports.export_data(arguments.path, persona_id)
    _print_stdout(tr("Wrote {path}").format(path=arguments.path))
    return True


async def _run_check(app: "Companion", _: int, arguments: Namespace) -> bool:
    for name in arguments.delete_damaged:
        await app.backups.delete_damaged_copy(name)
        _print_stdout(tr("Deleted {name}").format(name=name))
    results = await app.backups.run_health_check(_show_progress, arguments.check_sound)
    _print_stdout("\n".join(map(str, results)))
    return all(result.status is not CheckStatus.PROBLEM for result in results)


async def _confirm_action(arguments: Namespace, question: str) -> bool:
    if not arguments.yes:
        _print_stderr(question)
    return arguments.yes or (await anext(_read_input_lines(), "")).lower() in ("y", "yes")


async def _fetch_embedder(app: "Companion") -> None:
    try:
        await app.search.ensure_embedder(_show_progress)
    except CompanionError as error:
        _print_stderr(f"{error} " + tr("Until then, recall goes by words alone."))


async def _read_input_lines() -> AsyncGenerator[str, None]:
    """Yield stdin lines, read on a daemon thread with its own file object so that Ctrl+C exits at once."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read_stdin() -> None:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as stream:
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line.strip())
        loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read_stdin, daemon=True).start()
    while (line := await lines.get()) is not None:
        yield line


def _print_stdout(text: str, end: str = "\n") -> None:
    print(_TERMINAL_CONTROLS.sub("", text), end=end, flush=True)


def _print_json(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _print_stderr(text: str) -> None:
    print(_TERMINAL_CONTROLS.sub("", text), file=sys.stderr, flush=True)


def _show_progress(progress: Progress) -> None:
    if sys.stderr.isatty() and progress.total:
        line = f"{_TERMINAL_CONTROLS.sub('', progress.label)} {progress.done / progress.total:.0%}"
        print(line.ljust(70), end="\n" if progress.done >= progress.total else "\r", file=sys.stderr, flush=True)
