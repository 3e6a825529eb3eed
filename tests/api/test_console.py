"""The console in headless Chromium, against a real service."""

import hashlib
import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.samples import ENDLESS, QUICK
from tests.support.service import refusal
from tests.support.system import program

pytestmark = pytest.mark.parametrize("stack_name", ["embedded"])

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 375, "height": 700}
OVERFLOWS = "page => page.scrollWidth > page.clientWidth"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser, service):
    """The console, which must raise no error, break no policy and talk only to the service."""
    with browser.new_context(base_url=service.host.url) as context:
        page, errors, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line))
        page.on("request", lambda request: urls.append(request.url))
        page.goto("/")
        yield page
    assert not errors
    assert all(url.startswith(service.host.url) and service.key not in url for url in urls)


def press(page, name):
    page.get_by_role("button", name=name).click()


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")


def open_form(page, service):
    sign_in(page, service.key)
    page.get_by_role("navigation").get_by_text("New job").click()
    page.get_by_label("Transfer set").set_input_files(service.samples.rows)


def submit(page, **fields):
    page.get_by_label("Other spec fields").fill(json.dumps(fields))
    press(page, "Distil")


def drop(page, box, name, path):
    dragged = page.evaluate_handle(
        """([name, bytes]) => {
            const dragged = new DataTransfer();
            dragged.items.add(new File([new Uint8Array(bytes)], name));
            return dragged;
        }""",
        [name, list(path.read_bytes())],
    )
    page.get_by_label(box, exact=True).dispatch_event("drop", {"dataTransfer": dragged})


def test_from_files_to_a_report_and_a_student_with_markup_kept_as_text(page, service):
    open_form(page, service)
    drop(page, "Teacher", f"{MARKUP}.onnx", service.samples.onnx)
    page.get_by_label("Eval set").set_input_files(service.samples.labelled)
    page.get_by_label("Its label").fill("y")
    page.get_by_label("Effort").select_option("quick")
    page.get_by_label("Most parameters").fill("100")
    labels = [MARKUP, "b", "c"]
    submit(page, teacher={"labels": labels}, training=QUICK, metadata={"note": MARKUP})

    report = page.frame_locator("iframe")
    expect(report.locator("#classes")).to_contain_text(MARKUP)
    (job,) = service.client.jobs()
    assert job.spec["training"]["effort"] == "quick"
    assert job.report.goal.wanted == {"max_parameters": 100}
    assert job.report.student.accuracy is not None
    expect(report.locator("h1")).to_have_text(job.report.verdict)
    expect(report.locator(".tiles")).to_have_css("display", "grid")
    expect(page.locator("iframe")).to_have_attribute("sandbox", "allow-same-origin")
    expect(page.locator("h1")).to_have_text(f"{MARKUP}.onnx on rows.npy")
    expect(page.locator(".tag")).to_have_text(f"note: {MARKUP}")
    assert page.locator("main img").count() == report.locator("img").count() == 0

    with page.expect_download() as download:
        press(page, "student.zip")
    digest = hashlib.sha256(download.value.path().read_bytes()).hexdigest()
    assert digest == service.checksums(job.id)[download.value.suggested_filename]

    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('canvas').clientWidth < 375")
    assert not page.locator("html").evaluate(OVERFLOWS)
    assert not report.locator("html").evaluate(OVERFLOWS)


def test_a_running_job_shows_its_stage_and_curves_and_can_be_cancelled(page, service):
    sign_in(page, service.key)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    job_id = service.submit(training=ENDLESS)
    page.goto(f"/#/jobs/{job_id}")
    expect(page.locator(".stages .running")).to_have_text("train")
    expect(page.locator("canvas")).to_have_count(2)
    press(page, "Cancel")
    expect(page.locator(".badge")).to_have_text("cancelled")
    assert service.client.job(job_id).status == "cancelled"


def test_ticked_jobs_are_compared(page, service):
    jobs = [service.finish(student={"hidden": [n]}, metadata={MARKUP: "a"}) for n in (2, 8)]
    sign_in(page, service.key)
    for job in jobs:
        page.get_by_label(f"Compare {job.id}").check()
    expect(page.locator(".tag")).to_have_text([f"{MARKUP}: a"] * 2)
    press(page, "Compare")
    sizes = [str(job.report.student.parameters) for job in jobs]
    row = page.locator(".compared tr", has_text="Parameters")
    expect(row.locator("td")).to_have_text(["Parameters", *sizes])
    expect(page.locator(".u-legend")).to_contain_text("Job 2")


def test_refusals_and_failures_show_their_messages(page, service):
    open_form(page, service)
    alert = page.get_by_role("alert")
    submit(page)
    expect(alert).to_have_text("Choose a teacher.")
    page.get_by_label("hub name").fill(MARKUP)
    submit(page)
    expect(alert).to_contain_text("teacher.hub")
    page.get_by_label("hub name").clear()
    page.get_by_label("Teacher", exact=True).set_input_files(service.samples.weights)
    submit(page, trainng={})
    expect(alert).to_contain_text("did you mean `training`?")
    submit(page)
    expect(page.locator(".badge")).to_have_text("failed")
    (job,) = service.client.jobs()
    expect(page.locator(".failure")).to_contain_text(job.error.message)
    assert len(service.http.get("/v1/files").json()["data"]) == 2


def test_only_a_good_key_is_kept_and_only_for_the_tab(page, service):
    stored = "() => [Object.values(sessionStorage), localStorage.length, document.cookie]"
    sign_in(page, "psk_wrong")
    with service.host.http("psk_wrong") as http:
        expect(page.get_by_role("alert")).to_have_text(http.get("/v1/jobs").json()["detail"])
    assert page.evaluate(stored) == [[], 0, ""]
    sign_in(page, service.key)
    expect(page.locator("h1")).to_have_text("Jobs")
    page.reload()
    expect(page.locator("h1")).to_have_text("Jobs")
    assert page.evaluate(stored) == [[service.key], 0, ""]
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.evaluate(stored) == [[], 0, ""]


def test_only_the_consoles_files_are_served_and_under_a_policy(service):
    with service.host.http(key=None) as http:
        policy = http.get("/").headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert "script" not in http.get("/console/frame.html").headers["Content-Security-Policy"]
        assert refusal(http.get("/console/%2e%2e/app.py")) == (404, "not_found")
