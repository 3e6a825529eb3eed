"""The Celery broker. A message only wakes a worker; the job row says what to do."""

import logging
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError

from potstill_models.settings import Settings

WAKE_TASK = "potstill.wake"
QUEUES_FOR_DEVICE = {"cpu": ("cpu",), "gpu": ("gpu",), "auto": ("gpu", "cpu")}

_log = logging.getLogger(__name__)


class Queue:
    def __init__(self, settings: Settings) -> None:
        # A publisher gives up at once. A consumer has its own app, since it must never give up.
        self._celery = celery_app(settings, max_retries=0)
        # Celery imports its parts on first use, which can deadlock if two threads do it at once.
        with self._celery.connection_for_write() as connection:
            _ = connection.transport, self._celery.amqp.send_task_message, self._celery.backend

    def ring(self, queue: str) -> None:
        """Wake one worker. Never fails: the sweeper rings again for a job that still waits."""
        try:
            self._celery.send_task(WAKE_TASK, queue=queue)
        except (OperationalError, OSError) as error:
            _log.warning("Could not ring the %s queue: %s", queue, error)

    def check(self) -> None:
        with self._celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)


def celery_app(settings: Settings, **redis_options: Any) -> Celery:
    app = Celery("potstill", set_as_current=False, fixups=[])
    app.conf.update(
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_connection_timeout=3,
        task_acks_late=True,
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        **_broker(settings, redis_options),
    )
    return app


def _broker(settings: Settings, redis_options: dict[str, Any]) -> dict[str, Any]:
    if settings.broker_url:
        options = {"socket_timeout": 10, "socket_connect_timeout": 3, **redis_options}
        return {"broker_url": settings.broker_url, "broker_transport_options": options}
    folder = str(settings.folder("queue"))
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "potstill_models.folder_transport:Transport",
        "broker_transport_options": {
            "data_folder_in": folder,
            "data_folder_out": folder,
            "control_folder": folder,
            "polling_interval": 0.025,
        },
    }
