import logging

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from potstill.resources import Page, Worker
from potstill_api import problems
from potstill_api.context import NameWindow, Operator
from potstill_api.prometheus import ServiceCollector
from potstill_models import workers

router = APIRouter(tags=["operations"])
probes = APIRouter(tags=["operations"])

_log = logging.getLogger(__name__)


@router.get("/v1/workers")
def list_workers(backend: Operator, window: NameWindow) -> Page[Worker]:
    """The live workers. Needs an operator key."""
    return workers.page(backend, window)


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(backend: Operator, request: Request) -> Response:
    """Prometheus metrics. Needs an operator key."""
    request.app.state.requests.flush()
    return Response(generate_latest(ServiceCollector(backend)), media_type=CONTENT_TYPE_LATEST)


@probes.get("/healthz")
async def check_alive() -> dict[str, str]:
    """Answers while the process is up."""
    return {"status": "ok"}


@probes.get("/readyz", responses={503: problems.DOCUMENTED["503"]})
def check_ready(request: Request) -> Response:
    """200 if the database, the broker and the store answer; otherwise 503, naming the part."""
    failed = request.app.state.backend.unready()
    if not failed:
        return JSONResponse({"status": "ok"})
    # This route needs no key, so the errors, which name hosts, go only to the log.
    _log.error("Not ready: %s", failed)
    return problems.problem(503, "not_ready", f"Not answering: {', '.join(failed)}.")
