"""Facade for source directories, documents, and the pages derived from them."""

from collections.abc import Collection

from companion.core.i18n import tr
from companion.core.types.memories import Memory
from companion.core.types.workspace import PageLine, SourceDocument, SourceTrack, WorkspaceDirectory, WorkspaceResults
from companion.memory.workspace import pages, sources
from companion.runtime.wiring.services import AppServices
from companion.runtime.workspace_service import WorkspaceService
from companion.store.tables.sources import SourceRow


class WorkspaceFacade:
    def __init__(self, services: AppServices) -> None:
        self._db = services.db
        self._recall = services.recall
        service = WorkspaceService(services)
        self.add_directory = service.add_directory
        self.sync_directory = service.sync_directory
        self.remove_directory = service.remove_directory
        self.add_document = service.add_document
        self.close = service.close
        self.loops = service.loops

    async def list_directories(self, persona_id: int) -> list[WorkspaceDirectory]:
        return await self._db.read(sources.list_directories, persona_id)

    async def list_documents(self, persona_id: int) -> list[SourceDocument]:
        """List the sources visible to `persona_id`, sorted by name."""
        return await self._db.read(sources.list_documents, persona_id)

    async def get_source_text(self, source_id: int) -> str:
        return await self._db.read(lambda db: db.require_row(SourceRow, source_id).text)

    async def remove_document(self, source_id: int) -> None:
        await self._db.write_undoable(tr("Remove document"), sources.remove_document, source_id)

    async def list_page_lines(self, page_id: int) -> list[PageLine]:
        """Return the lines of the topic or skill page `page_id`, each with its supporting statements."""
        return await self._db.read(pages.list_page_lines, page_id)

    async def list_source_pages(self, source_id: int) -> list[Memory]:
        return await self._db.read(pages.list_source_pages, source_id)

    async def search_sources(
        self, persona_id: int, text: str, tracks: Collection[SourceTrack] | None = None, limit: int = 30
    ) -> WorkspaceResults:
        segments = await self._recall.search_segments(persona_id, text, tracks, limit)
        return await self._db.read(pages.group_search_results, persona_id, segments)
