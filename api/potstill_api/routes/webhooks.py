from fastapi import APIRouter, Response

from potstill.resources import Delivery, Page, WebhookSecret
from potstill_api.context import NameWindow, Project
from potstill_models import results, webhooks

router = APIRouter(prefix="/v1", tags=["webhooks"])


@router.get("/jobs/{job_id}/deliveries")
def list_deliveries(project: Project, job_id: str, window: NameWindow) -> Page[Delivery]:
    """How telling the job's webhook, and MLflow, has gone. Empty until the job ends."""
    return results.deliveries(project.backend, project.project_id, job_id, window)


@router.get("/webhook-secret")
def get_webhook_secret(project: Project, response: Response) -> WebhookSecret:
    """What the project's webhooks are signed with."""
    response.headers["Cache-Control"] = "no-store"
    return WebhookSecret(secret=webhooks.secret(project.backend, project.project_id))


@router.post("/webhook-secret/rotate")
def rotate_webhook_secret(project: Project) -> WebhookSecret:
    """Replace the secret. Every later attempt is signed with the new one."""
    return WebhookSecret(secret=webhooks.secret(project.backend, project.project_id, rotate=True))
