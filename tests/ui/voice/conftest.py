from tests.voice.conftest import (
    pytest_collection_finish,  # noqa: F401
    server,  # noqa: F401
    virtual_audio,  # noqa: F401
    voice,  # noqa: F401
)
