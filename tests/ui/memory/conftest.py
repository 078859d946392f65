from functools import partial

import pytest
from PySide6.QtWidgets import QComboBox

from tests.support import memories
from tests.ui.driver import press_keys, show_widget, wait_for_widget
from ui.memory.pane import MemoryPane


@pytest.fixture
def pane(context):
    pane = show_widget(context, MemoryPane(context))
    context.memory_requested.connect(pane.show_memory)
    return pane


@pytest.fixture
def add_memory(app_db, robin_id):
    return partial(memories.insert_memory, app_db, robin_id)


@pytest.fixture
def get_memory(app_db):
    return partial(memories.load_memory, app_db)


@pytest.fixture
def select_option():
    async def select_option(root, name, text):
        """Select `text` in the combo box `name` with the keyboard."""
        combo_box = await wait_for_widget(root, name, QComboBox)
        combo_box.showPopup()
        assert combo_box.findText(text) >= 0
        combo_box.view().setCurrentIndex(combo_box.model().index(combo_box.findText(text), 0))
        press_keys(combo_box.view(), "Return")

    return select_option
