"""Tells a user's URL that a job has ended, as the Standard Webhooks specification says."""

import asyncio
import json
import secrets
from base64 import b64encode

import httpx2
from standardwebhooks import Webhook

from potstill_models import addresses
from potstill_models.backend import Backend
from potstill_models.deliveries import Parcel, Target, Undelivered
from potstill_models.errors import Invalid
from potstill_models.tables import ProjectRow, now

_TIMEOUT_SECONDS = 15


def secret(backend: Backend, project_id: str, *, rotate: bool = False) -> str:
    """The project's own, which is made when first needed."""
    with backend.database.write() as session:
        project = session.get_one(ProjectRow, project_id, with_for_update={"key_share": True})
        if rotate or not project.webhook_secret:
            project.webhook_secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
        return project.webhook_secret


def _send(backend: Backend, parcel: Parcel) -> str:
    job, sent_at = parcel.job, now()
    # Without the report or the error's message, since both can show the user's rows.
    data = {
        "id": job.id,
        "status": job.status,
        "metadata": job.spec.get("metadata", {}),
        "error": job.error and {"code": job.error.code, "param": job.error.param},
        "fidelity": job.report and job.report.fidelity.value,
        "goal_met": job.report and job.report.goal and job.report.goal.met,
    }
    ended_at = (job.finished_at or sent_at).isoformat()
    body = json.dumps({"type": f"job.{job.status}", "timestamp": ended_at, "data": data})
    key = parcel.project.webhook_secret or secret(backend, parcel.project.id)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": parcel.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(key).sign(parcel.id, sent_at, body),
    }
    try:
        url, found = addresses.resolve(job.spec["webhook"]["url"], backend.settings)
        # A deadline for the whole exchange, which a server cannot stretch by answering slowly.
        status = asyncio.run(asyncio.wait_for(_post(url, found, headers, body), _TIMEOUT_SECONDS))
    except Invalid as refusal:
        raise Undelivered(refusal.message) from None
    except (OSError, httpx2.HTTPError) as error:
        raise Undelivered(f"No answer ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise Undelivered(f"HTTP {status}")
    return f"HTTP {status}"


async def _post(url: httpx2.URL, found: list[str], headers: dict[str, str], body: str) -> int:
    """To the checked addresses, with no proxy and no redirect. The answer's body is not read."""
    timeout = httpx2.Timeout(None, connect=_TIMEOUT_SECONDS / min(3, len(found)))
    async with httpx2.AsyncClient(trust_env=False, timeout=timeout) as client:
        for address in found:
            try:
                async with client.stream(
                    "POST",
                    url.copy_with(host=address),
                    headers=headers | {"Host": url.netloc.decode()},
                    content=body,
                    # The certificate is still checked against the name.
                    extensions={"sni_hostname": url.raw_host.decode()},
                ) as response:
                    return response.status_code
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                if address == found[-1]:
                    raise
    raise Undelivered("The host has no address.")


TARGET = Target("webhook", _send, seconds=2 * _TIMEOUT_SECONDS, at_once=32, parting_seconds=3)
