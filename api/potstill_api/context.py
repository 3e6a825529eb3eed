"""What routes ask for. The dependencies are async so that none costs a thread."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from potstill_api.watcher import Watcher
from potstill_models.backend import Backend
from potstill_models.errors import Forbidden
from potstill_models.paging import Window


@dataclass(frozen=True)
class Context:
    backend: Backend
    watcher: Watcher
    project_id: str


async def _context(request: Request) -> Context:
    state = request.app.state
    return Context(state.backend, state.watcher, request.state.caller.project_id)


async def _operator(request: Request) -> Backend:
    if not request.state.caller.operator:
        raise Forbidden("operator_only", "This needs an operator key.")
    backend: Backend = request.app.state.backend
    return backend


Limit = Annotated[int, Query(ge=1, le=1000)]
Position = Annotated[int, Query(ge=0, lt=2**63, description="The last `id` of the previous page.")]


async def _by_name(
    limit: Limit = 100,
    after: Annotated[str | None, Query(description="The last id of the previous page.")] = None,
) -> Window:
    return Window(limit, after)


async def _by_position(limit: Limit = 1000, after: Position = 0) -> Window:
    return Window(limit, after)


Project = Annotated[Context, Depends(_context)]
Operator = Annotated[Backend, Depends(_operator)]
NameWindow = Annotated[Window, Depends(_by_name)]
PositionWindow = Annotated[Window, Depends(_by_position)]
