"""Facade for importing chats, cards and documents, and for export."""

from companion.core.types.imports import (
    ImportedChat,
    ImportRecord,
)
from companion.importing import imported_chats, runs
from companion.runtime.facade.workspace import WorkspaceFacade
from companion.runtime.import_service import ImportService
from companion.runtime.wiring.services import AppServices


class ImportFacade:
    def __init__(self, services: AppServices, workspace: WorkspaceFacade) -> None:
        self._db = services.db
        service = ImportService(services, workspace)
        self.import_files = service.import_files
        self.preview_import = service.preview_import
        self.start_import = service.start_import
        self.import_memory_list = service.import_memory_list
        self.resume_import = service.resume_import
        self.remove_import = service.remove_import
        self.remove_chat = service.remove_chat
        self.continue_chat = service.continue_chat
        self.export_data = service.export_data
        self.loops = service.loops

    async def list_imports(self) -> list[ImportRecord]:
        return await self._db.read(runs.list_imports)

    async def list_chats(self, persona_id: int, import_id: int | None = None) -> list[ImportedChat]:
        """List the imported chats of `persona_id`, or only those that `import_id` added messages to."""
        return await self._db.read(imported_chats.list_imported_chats, persona_id, import_id)
