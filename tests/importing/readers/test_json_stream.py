import json
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.core.errors import InputError
from companion.importing.readers import json_stream
from companion.importing.readers.json_stream import JsonCursor

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4),
    max_leaves=12,
)


class ShortReadStream(StringIO):
    def __init__(self, text, max_read_size):
        super().__init__(text)
        self.max_read_size = max_read_size

    def read(self, size):
        return super().read(min(size, self.max_read_size))


@given(st.lists(ANY_JSON, max_size=8), st.integers(1, 90), st.sampled_from([None, 2]))
def test_cursor_matches_json_module_for_any_chunk_size(values, max_read_size, indent):
    cursor = JsonCursor(
        ShortReadStream(json.dumps({"skipped": values, "expected": values}, indent=indent), max_read_size)
    )
    assert [list(cursor.iter_values()) for key in cursor.iter_keys() if key == "expected"] == [values]


def test_syntax_error_reports_line_and_stops_reading():
    text = ShortReadStream('[\n{"a": 1},\n{"a" 2},\n' + '{"a": 3},\n' * 1000, 100)
    with pytest.raises(InputError, match="line 3"):
        list(JsonCursor(text).iter_values())
    assert text.tell() < 500


def test_cursor_enforces_depth_and_size_limits(monkeypatch):
    with pytest.raises(InputError, match="nested too deeply"):
        JsonCursor(StringIO("[" * 1_000_000)).read_value()
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARACTERS", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        JsonCursor(StringIO('"' + "a" * (3 << 20))).read_value()
