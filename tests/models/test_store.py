import asyncio
from io import BytesIO

import numpy as np
import pytest

from potstill_models.store import READ_BYTES, StoreError

CONTENT = np.random.default_rng(0).bytes(2 * READ_BYTES + 7)


@pytest.fixture
def stored(desk):
    desk.backend.store.put(key := f"{desk.project_id}/files/a", BytesIO(CONTENT))
    return desk.backend.store, key


@pytest.mark.parametrize(("start", "end"), [(0, len(CONTENT)), (5, READ_BYTES + 6), (9, 10)])
def test_a_range_across_chunks(stored, start, end):
    async def read():
        return b"".join([chunk async for chunk in await store.stream(key, start, end)])

    store, key = stored
    assert asyncio.run(read()) == CONTENT[start:end]


def test_an_object_that_is_replaced_meanwhile_is_read_as_it_was(stored):
    store, key = stored
    chunks = store.get(key)
    first = next(chunks)
    store.put(key, BytesIO(CONTENT[::-1]))
    assert b"".join([first, *chunks]) == CONTENT


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_folder_that_cannot_be_read_is_an_outage_and_not_a_missing_object(stored):
    store, key = stored
    with pytest.raises(FileNotFoundError):
        store.get(f"{key}b")
    with pytest.raises(StoreError):
        store.get(f"{key}/b")
