"""The column for one tier: its usage meter and its memories with their promotion or demotion progress."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from companion.core.clock import Clock
from companion.core.events import ChangeTopic
from companion.core.i18n import tr
from companion.core.types.memories import Memory, PinReason, Tier
from companion.core.types.tiers import USES_TO_PROMOTE, TierOverview, TierProgress
from ui.context import UiContext
from ui.memory.card_delegate import CardEntry
from ui.memory.card_list import CardList
from ui.memory.formatting import TIER_DESCRIPTIONS, TIER_LABELS, format_expiry, format_memory_count, format_title
from ui.widgets.avatar import ColourDot
from ui.widgets.formatting import format_day, format_duration, format_number
from ui.widgets.layout import CardFrame, make_column, make_row
from ui.widgets.painting import draw_box
from ui.widgets.text import ElidedLabel, Label

EMPTY_TEXTS = {
    Tier.HOT: tr("Important, pinned and often used memories come here."),
    Tier.WARM: tr("Most new memories start here."),
    Tier.COLD: tr("Memories settle here after 30 days without use. None is lost."),
}


class TierUsageMeter(QWidget):
    def __init__(self, tier: Tier) -> None:
        super().__init__()
        self._tier = tier
        self.fraction = 0.0
        self.setFixedHeight(6)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for token, ratio in (("line", 1.0), (self._tier, self.fraction)):
                draw_box(painter, QRectF(0, 0, ratio and max(6, self.width() * min(ratio, 1)), 6), 3, token)


class TierColumn(CardFrame):
    def __init__(self, context: UiContext, tier: Tier) -> None:
        super().__init__(look="well", margins=(10, 14, 10, 8))
        self._context = context
        self.tier = tier
        self._is_drop_target = False
        self._usage_label = Label(look="small")
        self._meter = TierUsageMeter(tier)
        placeholder = Label(EMPTY_TEXTS[tier], "dim", wrap=True)
        placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.cards = CardList(context, TIER_LABELS[tier], self._fetch_page, placeholder, ChangeTopic.MEMORY)
        self.cards.setAccessibleDescription(tr("Ctrl with the left or right arrow moves a memory to the next tier."))
        title = make_row(ColourDot(tier, 12), Label(TIER_LABELS[tier], "heading"), None, self._usage_label, spacing=6)
        description = ElidedLabel(TIER_DESCRIPTIONS[tier], "small")
        self.body.addLayout(make_column(title, description, self._meter, margins=(4, 0, 4, 4)))
        self.body.addWidget(self.cards)

    def show_overview(self, overview: TierOverview) -> None:
        if self.tier is Tier.HOT:
            used, total = overview.hot_tokens, overview.budget
            text = tr("{used} of {room} tokens").format(used=format_number(used), room=format_number(total))
            self._usage_label.setText(text)
        else:
            used, total = overview.counts[self.tier], sum(overview.counts.values())
            self._usage_label.setText(format_memory_count(used))
        self._meter.fraction = used / max(total, 1)
        self._meter.update()

    def set_drop_target(self, is_target: bool) -> None:
        if is_target != self._is_drop_target:
            self._is_drop_target = is_target
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._is_drop_target:
            with QPainter(self) as painter:
                draw_box(painter, QRectF(self.rect()), 12, border=self.tier, width=2)

    async def _fetch_page(self, offset: int, limit: int) -> list[CardEntry]:
        app, tier = self._context.app, self.tier
        entries = []
        for item in await app.tiers.list_tier_entries(self._context.persona.id, tier, offset, limit):
            memory, detail = item.memory, _describe_next_move(item, app.clock)
            key, pips = (Memory, memory.id), None if tier is Tier.HOT else memory.uses
            entries.append(CardEntry(key, memory, format_title(memory), detail, tier=tier, dot=False, pips=pips))
        return entries


def _describe_next_move(state: TierProgress, clock: Clock) -> str:
    memory = state.memory
    if memory.pin:
        return tr("Pinned for your safety") if memory.pin is PinReason.SAFETY else tr("Pinned")
    if memory.uses and memory.tier is not Tier.HOT:
        to_hot, to_warm = tr("Used {uses} of {needed} to turn hot"), tr("Used {uses} of {needed} to turn warm")
        line = to_hot if memory.tier is Tier.WARM else to_warm
        return line.format(uses=memory.uses, needed=USES_TO_PROMOTE)
    if state.demotes_at and not (memory.expires_at and memory.expires_at <= state.demotes_at):
        return tr("Cools in {time} unless used").format(time=format_duration(state.demotes_at - clock.now()))
    last_used = memory.used_at and tr("Last used: {day}").format(day=format_day(memory.used_at, clock))
    return format_expiry(memory, clock) or last_used or tr("Not used yet")
