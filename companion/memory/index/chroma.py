"""Runs Chroma in a child process, because it holds the GIL during writes and corrupt files can crash or hang it."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from companion.core.embedding import FloatArray

if TYPE_CHECKING:
    from chromadb import Collection

TIMEOUT_SECONDS = 90
SHUTDOWN_TIMEOUT_SECONDS = 5
SYNC_THRESHOLD = 1000
"""Number of changes after which Chroma persists its HNSW graph. Later changes are replayed on open."""


class ChromaError(Exception):
    pass


class ChromaClient:
    """Blocking RPC client for the Chroma process. Not thread-safe."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(
            target=_serve_requests, args=(child_pipe, directory, SYNC_THRESHOLD), daemon=True
        )
        with child_pipe:
            self._process.start()

    def add_vectors(self, collection_id: int, ids: Sequence[int], vectors: FloatArray) -> None:
        self._call_server("add_vectors", collection_id, ids, vectors)

    def remove_vectors(self, collection_id: int, ids: Sequence[int]) -> None:
        self._call_server("remove_vectors", collection_id, ids)

    def count_vectors(self, collection_id: int) -> int:
        return int(self._call_server("count_vectors", collection_id))

    def find_nearest(self, limits: Sequence[tuple[int, int]], vector: FloatArray) -> dict[int, float]:
        """Return cosine similarities by segment id. `limits` holds (collection id, result count) pairs."""
        return dict(self._call_server("find_nearest", limits, vector))

    def close(self) -> None:
        self._pipe.close()
        self._process.join(SHUTDOWN_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.join()

    def _call_server(self, *request: object) -> Any:
        try:
            self._pipe.send(request)
            if not self._pipe.poll(TIMEOUT_SECONDS):
                raise ChromaError(f"Chroma call {request[0]!r} timed out after {TIMEOUT_SECONDS} s")
            response = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise ChromaError(f"Chroma process exited during call {request[0]!r}") from error
        if isinstance(response, ChromaError):
            raise response
        return response


class _ChromaServer:
    def __init__(self, directory: Path, sync_threshold: int) -> None:
        import chromadb
        from chromadb.config import Settings

        self._hnsw_config: Any = {
            "space": "ip",
            "ef_construction": 64,
            "ef_search": 100,
            "sync_threshold": sync_threshold,
        }
        self._client = chromadb.PersistentClient(directory, Settings(anonymized_telemetry=False))
        names = [collection.name for collection in self._client.list_collections()]
        self._collections = {name: self._client.get_collection(name, embedding_function=None) for name in names}

    def add_vectors(self, collection_id: int, ids: Sequence[int], vectors: FloatArray) -> None:
        if self._get_collection(collection_id) is None:
            collection = self._client.create_collection(
                f"shelf-{collection_id}", configuration={"hnsw": self._hnsw_config}, embedding_function=None
            )
            self._collections[collection.name] = collection
        self._collections[f"shelf-{collection_id}"].upsert(list(map(str, ids)), vectors)

    def remove_vectors(self, collection_id: int, ids: Sequence[int]) -> None:
        if collection := self._get_collection(collection_id):
            collection.delete(list(map(str, ids)))

    def count_vectors(self, collection_id: int) -> int:
        return collection.count() if (collection := self._get_collection(collection_id)) else 0

    def find_nearest(self, limits: Sequence[tuple[int, int]], vector: FloatArray) -> list[tuple[int, float]]:
        results = []
        for collection_id, count in limits:
            if collection := self._get_collection(collection_id):
                response = collection.query(vector[None], n_results=count, include=["distances"])
                assert response["distances"]
                results += [
                    (int(key), 1 - distance)
                    for key, distance in zip(response["ids"][0], response["distances"][0], strict=True)
                ]
        return results

    def _get_collection(self, collection_id: int) -> "Collection | None":
        return self._collections.get(f"shelf-{collection_id}")


def _serve_requests(pipe: Connection, directory: Path, sync_threshold: int) -> None:
    """Handle RPC requests until the parent closes `pipe` or exits. Never stops during a write."""
    from filelock import FileLock

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Path(os.devnull).open("w") as null_file:
        os.dup2(null_file.fileno(), 1)
        os.dup2(null_file.fileno(), 2)
    # The child process of a killed app may still be writing, and Chroma does not lock its files.
    with FileLock(directory / "lock"), suppress(EOFError, BrokenPipeError):
        try:
            server = _ChromaServer(directory, sync_threshold)
            while True:
                method_name, *arguments = pipe.recv()
                pipe.send(getattr(server, method_name)(*arguments))
        except Exception as error:
            pipe.send(ChromaError(f"{type(error).__name__}: {error}"))
    os._exit(0)
