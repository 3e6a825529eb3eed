"""The guard is tried on address strings, and deliveries on servers that start here on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network

import pytest
from sqlalchemy import update
from standardwebhooks import Webhook, WebhookVerificationError

from potstill_models import addresses, deliveries, jobs, results, transitions, webhooks
from potstill_models.errors import Invalid
from potstill_models.paging import Window
from potstill_models.settings import Settings
from potstill_models.tables import DeliveryRow, JobRow
from tests.support.system import wait_until

LOOPBACK = [ip_network("127.0.0.0/8")]
DEFAULT = Settings.model_construct()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, dict(self.headers), body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 204
        server.url = f"http://127.0.0.1:{server.server_port}/hook?a=1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def ended(desk, url):
    desk.configure(webhook_networks=LOOPBACK)
    job_id = desk.submit(webhook={"url": url}, metadata={"team": "search"})
    return jobs.cancel(desk.backend, desk.project_id, job_id).id


def sent(desk, job_id, *, at_once=False):
    """As a process that starts, sends what is due, and stops."""
    if at_once:
        with desk.backend.database.write() as session:
            session.execute(update(DeliveryRow).values(due=0))
    with deliveries.sending(desk.backend, webhooks.TARGET):
        pass
    (delivery,) = results.deliveries(desk.backend, desk.project_id, job_id, Window(10)).data
    return delivery


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "fec0::1",
        "fc00::1",
        "ff0e::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::10.0.0.1",
        "2002:a00:1::",
    ],
)
def test_addresses_that_are_not_public_are_refused(address):
    assert not addresses.is_allowed(ip_address(address), DEFAULT)


def test_public_and_listed_addresses_are_allowed():
    listed = Settings.model_construct(webhook_networks=[ip_network("10.1.0.0/16")])
    found = ["93.184.216.34", "2606:2800::1", "10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1"]
    assert [addresses.is_allowed(ip_address(each), listed) for each in found] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "host", ["localhost", "2130706433", "0x7f.1", "127.1", "[::1]", "a@127.0.0.1"]
)
def test_loopback_is_refused_however_it_is_spelt(host):
    with pytest.raises(Invalid, match="POTSTILL_WEBHOOK_NETWORKS"):
        addresses.resolve(f"http://{host}/", DEFAULT)


def test_submission_answers_422(service, receiver):
    answer = service.http.post("/v1/jobs", json=service.spec(webhook={"url": receiver.url}))
    assert (answer.status_code, answer.json()["param"]) == (422, "webhook.url")


def test_a_delivery_is_signed_and_retried_with_back_off_across_restarts(desk, receiver):
    receiver.status, job_id = 500, ended(desk, receiver.url)
    first = sent(desk, job_id)
    assert (first.status, first.attempts, first.outcome) == ("pending", 1, "HTTP 500")
    assert sent(desk, job_id).attempts == 1
    receiver.status = 200
    assert sent(desk, job_id, at_once=True).status == "delivered"
    assert sent(desk, job_id, at_once=True).attempts == 2

    (_, earlier, _), (path, headers, body) = receiver.received
    message = Webhook(webhooks.secret(desk.backend, desk.project_id)).verify(body, headers)
    assert (path, message["type"], message["data"]["id"]) == ("/hook?a=1", "job.cancelled", job_id)
    assert message["data"]["metadata"] == {"team": "search"}
    assert headers["webhook-id"] == earlier["webhook-id"] == first.id
    with pytest.raises(WebhookVerificationError):
        Webhook(webhooks.secret(desk.backend, desk.project_id, rotate=True)).verify(body, headers)


@pytest.mark.parametrize("stack_name", ["embedded"])
class TestSending:
    def test_redirects_are_not_followed_and_attempts_end(self, desk, receiver):
        receiver.status, job_id = 307, ended(desk, receiver.url)
        statuses = [sent(desk, job_id, at_once=True).status for _ in range(11)]
        assert statuses == ["pending"] * 9 + ["failed"] * 2
        assert [path for path, *_ in receiver.received] == ["/hook?a=1"] * 10

    def test_the_address_is_checked_again_when_it_is_used(self, desk, receiver):
        job_id = ended(desk, receiver.url)
        desk.configure(webhook_networks=[])
        assert "loopback" in sent(desk, job_id).outcome and not receiver.received

    def test_the_connection_goes_to_the_address_that_was_checked(self, desk, receiver, monkeypatch):
        asked, resolve = [], socket.getaddrinfo

        def recording(host, *rest, **options):
            asked.append(host)
            return resolve("127.0.0.1", *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", recording)
        job_id = ended(desk, f"http://hooks.test:{receiver.server_port}/")
        asked.clear()
        assert sent(desk, job_id).status == "delivered"
        assert [host for host in asked if "hooks" in str(host)] == ["hooks.test"]
        assert receiver.received[0][1]["Host"] == f"hooks.test:{receiver.server_port}"

    def test_a_silent_server_times_out(self, desk, monkeypatch):
        monkeypatch.setattr(webhooks, "_TIMEOUT_SECONDS", 0.2)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            job_id = ended(desk, f"http://127.0.0.1:{silent.getsockname()[1]}/")
            assert sent(desk, job_id).outcome == "No answer (TimeoutError)."

    def test_nothing_is_stored_unless_the_job_ends(self, desk, receiver):
        desk.configure(webhook_networks=LOOPBACK)
        job_id = desk.submit(webhook={"url": receiver.url})
        with pytest.raises(ZeroDivisionError), desk.backend.database.write() as session:
            transitions.end(session, session.get(JobRow, job_id), "cancelled")
            session.flush()
            raise ZeroDivisionError
        assert not results.deliveries(desk.backend, desk.project_id, job_id, Window(10)).data

    def test_a_running_service_tells_of_a_success(self, stack, samples, receiver):
        stack.environment["POTSTILL_WEBHOOK_NETWORKS"] = '["127.0.0.1"]'
        with stack.serve().operator(samples) as project:
            job = project.finish(webhook={"url": receiver.url})
            wait_until(lambda: project.client.deliveries(job.id)[0].status == "delivered")
            ((_, headers, body),) = receiver.received
            message = Webhook(project.client.webhook_secret()).verify(body, headers)
        assert (message["type"], message["data"]["fidelity"]) == (
            "job.succeeded",
            job.report.fidelity.value,
        )
