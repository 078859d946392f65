"""The import preview, with inputs for the speaker roles and date order that the files leave ambiguous."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QGridLayout, QWidget

from companion.core.i18n import tr, trn
from companion.core.text import truncate_text
from companion.core.types.imports import ContentKind, ImportAnswers, ImportPreview, ServiceSummary, UncertainEncoding
from companion.core.types.messages import Role
from ui.context import UiContext
from ui.importing.formatting import format_consolidation_cost, format_date_range, format_message_count
from ui.widgets.formatting import format_number
from ui.widgets.layout import CardFrame, make_column
from ui.widgets.text import Label

MAX_SPEAKERS = 500
MAX_NAMES = 6


class ImportPreviewForm(QWidget):
    answered = Signal()
    options_changed = Signal()

    def __init__(self, context: UiContext, preview: ImportPreview, answers: ImportAnswers | None = None) -> None:
        """`answers` restores the selections of the form that this one replaces."""
        super().__init__()
        self._context = context
        self._statistics_labels: dict[str, Label] = {}
        self._user_boxes: dict[str, QComboBox] = {}
        self._persona_boxes: dict[str, QComboBox] = {}
        self._date_order_box: QComboBox | None = None
        self._encoding_box: QComboBox | None = None
        self._kind_box: QComboBox | None = None
        self._options = preview.options
        cards = [self._build_service_card(summary) for summary in preview.services]
        if preview.ambiguous_date:
            cards.append(self._build_date_order_card(preview))
        if preview.uncertain_encoding:
            cards.insert(0, self._build_encoding_card(preview.uncertain_encoding))
        cards += _build_non_chat_cards(preview)
        if preview.has_plain_text:
            cards.append(self._build_kind_card())
        box = make_column(*cards, spacing=8)
        self._estimate_label = Label(look="dim", wrap=True)
        box.addWidget(self._estimate_label)
        self.setLayout(box)
        self._estimate_label.setVisible(bool(preview.services))
        self._show_statistics(preview)
        if answers:
            for boxes, names in ((self._user_boxes, answers.me), (self._persona_boxes, answers.as_persona)):
                for service in boxes.keys() & names.keys():
                    if (index := boxes[service].findData(names[service])) >= 0:
                        boxes[service].setCurrentIndex(index)

    def _show_statistics(self, preview: ImportPreview) -> None:
        for summary in preview.services:
            count = summary.chat_count
            chats = trn("{count} chat", "{count} chats", count).format(count=format_number(count))
            period = format_date_range(summary.first_time, summary.last_time, self._context.app.clock)
            text = " · ".join([chats, format_message_count(summary.message_count), period])
            self._statistics_labels[summary.service].setText(text)
        session_count = sum(summary.session_count for summary in preview.services)
        token_count = sum(summary.token_count for summary in preview.services)
        intro = tr("Importing needs no chat model. Thinking back on these chats is a choice for afterwards.")
        self._estimate_label.setText(f"{intro} {format_consolidation_cost(self._context, session_count, token_count)}")

    @property
    def first_unanswered_box(self) -> QComboBox | None:
        boxes = (
            box for box in (self._encoding_box, *self._user_boxes.values(), self._date_order_box) if box is not None
        )
        return next((box for box in boxes if box.currentIndex() < 0), None)

    @property
    def answers(self) -> ImportAnswers:
        date_order = self._date_order_box.currentData() if self._date_order_box else ""
        return ImportAnswers(
            me=_get_selections(self._user_boxes),
            as_persona=_get_selections(self._persona_boxes),
            day_first={"day": True, "month": False}.get(date_order),
            year_first=date_order == "year",
            read_as=self._kind_box.currentData() if self._kind_box else None,
            encoding=self._options.encoding if self._encoding_box is None else self._encoding_box.currentData(),
        )

    def _build_service_card(self, summary: ServiceSummary) -> CardFrame:
        self._statistics_labels[summary.service] = Label(look="dim", wrap=True)
        card = CardFrame(Label(summary.service, "strong"), self._statistics_labels[summary.service], spacing=4)
        names = _format_names([speaker.name for speaker in summary.participants], tr("Speakers: {names}"))
        card.body.addWidget(Label(names, "dim", wrap=True))
        if summary.role_play:
            notice = tr(
                "This is role-play. It goes to the character's own persona, and none of it is taken as true of you."
            )
            card.body.addWidget(Label(notice, "dim", wrap=True))
            return card
        form = QGridLayout()
        form.setColumnStretch(1, 1)
        form.setContentsMargins(0, 8, 0, 0)
        card.body.addLayout(form)
        has_fixed_roles = all(speaker.roles and Role.OTHER not in speaker.roles for speaker in summary.participants)
        if summary.user_speaker is None or not has_fixed_roles:
            self._user_boxes[summary.service] = self._add_speaker_box(
                form, tr("Which one is you?"), summary, tr("None of them"), summary.user_speaker
            )
        name = self._context.persona.name if self._context.has_persona else tr("the persona")
        question = tr("Which one speaks as {name}?").format(name=truncate_text(name, 20))
        declared_name = next((speaker.name for speaker in summary.participants if Role.PERSONA in speaker.roles), "")
        box = self._add_speaker_box(form, question, summary, tr("Nobody"), declared_name)
        self._persona_boxes[summary.service] = box
        return card

    def _add_speaker_box(
        self, form: QGridLayout, question: str, summary: ServiceSummary, none_label: str, selected_name: str | None
    ) -> QComboBox:
        box = _add_combo_box(form, question)
        for index, speaker in enumerate(summary.participants):
            if index < MAX_SPEAKERS or speaker.name == selected_name:
                label = f"{truncate_text(speaker.name, 40)} · {format_message_count(speaker.message_count)}"
                box.addItem(label, speaker.name)
        box.addItem(none_label, "")
        box.setCurrentIndex(-1 if selected_name is None else box.findData(selected_name))
        box.currentIndexChanged.connect(self.answered)
        return box

    def _build_date_order_card(self, preview: ImportPreview) -> CardFrame:
        form = QGridLayout()
        form.setColumnStretch(1, 1)
        self._date_order_box = _add_combo_box(form, tr("Which comes first?"))
        self._date_order_box.addItem(tr("The day, as in 31/12"), "day")
        self._date_order_box.addItem(tr("The month, as in 12/31"), "month")
        if preview.may_be_year_first:
            self._date_order_box.addItem(tr("The year, as in 24/12/31"), "year")
        index = 2 if self._options.year_first else {True: 0, False: 1, None: -1}[self._options.day_first]
        self._date_order_box.setCurrentIndex(index)
        self._date_order_box.currentIndexChanged.connect(self.options_changed)
        notice = tr("Dates such as {date} could be read two ways.").format(date=preview.ambiguous_date)
        return CardFrame(Label(notice, wrap=True), form)

    def _build_kind_card(self) -> CardFrame:
        form = QGridLayout()
        form.setColumnStretch(1, 1)
        self._kind_box = box = _add_combo_box(form, tr("Read plain text as"))
        box.addItem(tr("Whatever it looks like"), None)
        box.addItem(tr("A chat"), ContentKind.CHAT.value)
        box.addItem(tr("A document"), ContentKind.DOCUMENT.value)
        box.addItem(tr("A list of memories"), ContentKind.MEMORIES.value)
        box.setCurrentIndex(box.findData(self._options.read_as) if self._options.read_as else 0)
        box.currentIndexChanged.connect(self.options_changed)
        return CardFrame(form)

    def _build_encoding_card(self, uncertain: UncertainEncoding) -> CardFrame:
        form = QGridLayout()
        form.setColumnStretch(1, 1)
        self._encoding_box = box = _add_combo_box(form, tr("Which spelling is right?"))
        for candidate in uncertain.candidates:
            box.addItem(f"{candidate.excerpt} · {candidate.name}", candidate.name)
        box.setCurrentIndex(box.findData(self._options.encoding) if self._options.encoding else -uncertain.is_tie)
        box.currentIndexChanged.connect(self.options_changed)
        notice = tr("{file} is in an older encoding, so some letters could be read in more than one way.")
        return CardFrame(Label(notice.format(file=uncertain.file_name), wrap=True), form)


def _add_combo_box(form: QGridLayout, question: str) -> QComboBox:
    box, index = QComboBox(placeholderText=tr("Choose…")), form.count() // 2
    box.setAccessibleName(question)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    form.setColumnMinimumWidth(0, 216)
    form.addWidget(Label(question), index, 0)
    form.addWidget(box, index, 1)
    return box


def _get_selections(boxes: dict[str, QComboBox]) -> dict[str, str]:
    return {service: box.currentData() for service, box in boxes.items() if box.currentIndex() >= 0}


def _build_non_chat_cards(preview: ImportPreview) -> list[CardFrame]:
    backup = [preview.backup.name] if preview.backup else []
    documents_hint = tr("They can be searched at once. The chat model then reads them for memories.")
    directories_hint = tr("They are read once and never changed. The chat model then writes pages from them.")
    backup_hint = tr("It restores all personas, chats, memories and settings, but no keys.")
    count = preview.memory_count
    memories = [trn("{count} memory", "{count} memories", count).format(count=format_number(count))] if count else []
    sections = [
        (memories, tr("Memories from another app"), tr("They wait for you to accept or reject them.")),
        (preview.cards, tr("Characters and lore"), tr("A character becomes a persona of its own.")),
        (preview.documents, tr("Documents"), documents_hint),
        (preview.directories, tr("Folders"), directories_hint),
        (backup, tr("A backup of everything"), backup_hint),
    ]
    return [
        CardFrame(
            Label(title, "strong"), Label(_format_names(names), wrap=True), Label(hint, "dim", wrap=True), spacing=4
        )
        for names, title, hint in sections
        if names
    ]


def _format_names(names: Sequence[str], template: str = "{names}") -> str:
    text, extra_count = ", ".join(truncate_text(name, 40) for name in names[:MAX_NAMES]), len(names) - MAX_NAMES
    if extra_count > 0:
        overflow = trn("{names} and {count} more", "{names} and {count} more", extra_count)
        text = overflow.format(names=text, count=format_number(extra_count))
    return template.format(names=text)
