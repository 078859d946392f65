"""Sign bits of every indexed vector, scanned by Hamming distance.

Chroma's HNSW search can miss an outlier among many similar vectors, and outliers matter most for recall.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from companion.core.embedding import DIMENSIONS, FloatArray
from companion.memory.index.queue import StoredVector
from companion.memory.index.vectors import pack_bits

RESULT_COUNT = 12


class BinaryVectorIndex:
    def __init__(self) -> None:
        self.ids: dict[int, NDArray[np.int64]] = {}
        """Segment ids by collection id. May include deleted segments."""
        self._signs: dict[int, NDArray[np.uint64]] = {}

    def add_vectors(self, rows: Sequence[StoredVector]) -> None:
        ids, collection_ids, packed = map(list, zip(*rows, strict=True))
        signs = pack_bits(np.frombuffer(b"".join(packed), np.int8).reshape(-1, DIMENSIONS) > 0).T
        for key in set(collection_ids):
            mask = np.equal(collection_ids, key)
            self.ids[key] = np.append(self.ids.get(key, np.empty(0, np.int64)), np.array(ids)[mask])
            self._signs[key] = np.hstack([self._signs.get(key, signs[:, :0]), signs[:, mask]]).copy("C")

    def find_nearest(self, collection_ids: Sequence[int], vector: FloatArray) -> dict[int, float]:
        """Return approximate cosine similarities by segment id."""
        results: dict[int, float] = {}
        for key in self.ids.keys() & collection_ids:
            distances = np.zeros(len(self.ids[key]), np.uint16)
            for query_bits, stored_bits in zip(pack_bits(vector[None] > 0)[0], self._signs[key], strict=True):
                distances += np.bitwise_count(stored_bits ^ query_bits)
            cutoff = np.searchsorted(np.bincount(distances).cumsum(), RESULT_COUNT)
            indices = np.flatnonzero(distances <= cutoff)
            indices = indices[np.argsort(distances[indices], kind="stable")[:RESULT_COUNT]]
            cosines = np.cos(np.pi * distances[indices] / DIMENSIONS)
            results.update(zip(self.ids[key][indices].tolist(), cosines.tolist(), strict=True))
        return results
