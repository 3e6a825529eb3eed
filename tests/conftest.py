"""Fixtures for the service. Each imports what it needs, since the engine's tests need none."""

from contextlib import ExitStack

import pytest

STACKS = ("embedded", "production")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of one stack share a process and its servers. The rest run beside them."""
    for item in items:
        shares = {"stack_name", "servers"} & set(item.fixturenames)
        stack = getattr(item, "callspec", None) and item.callspec.params.get("stack_name")
        group = stack if stack and "servers" not in shares else "production"
        item.add_marker(pytest.mark.xdist_group(group if shares else item.path.name))


@pytest.fixture(scope="session")
def servers():
    """Postgres, Redis and SeaweedFS."""
    from tests.support.servers import running

    with running() as started:
        yield started


@pytest.fixture(params=STACKS)
def stack_name(request):
    """Runs a test on both stacks. Parametrize it to choose one."""
    return request.param


@pytest.fixture
def stack(stack_name, request, tmp_path):
    """An empty database, queue and store, with nothing running on them."""
    with _new_stack(stack_name, request, tmp_path) as new:
        yield new


@pytest.fixture(scope="session")
def _service_on(request, tmp_path_factory):
    services = {}
    with ExitStack() as running:

        def start_once(name):
            if name not in services:
                stack = _new_stack(name, request, tmp_path_factory.mktemp(name))
                services[name] = running.enter_context(stack).serve()
            return services[name]

        yield start_once


@pytest.fixture
def service(_service_on, stack_name, samples):
    """A new project on a running service, whose processes all tests share."""
    with _service_on(stack_name).new_project(samples) as project:
        yield project


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A tiny teacher and its data."""
    from tests.support.samples import write

    return write(tmp_path_factory.mktemp("samples"))


@pytest.fixture
def desk(stack, samples):
    """A project on an empty stack, driven from this process."""
    from tests.support.backend import Desk

    return Desk(stack.backend(), samples)


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    """What an attempt needs, with runners that first run the job's `metadata.script`."""
    from tests.support.backend import scripted_bench

    with scripted_bench(tmp_path_factory.mktemp("scratch")) as ready:
        yield ready


def _new_stack(name, request, folder):
    from tests.support.service import Stack

    shared = request.getfixturevalue("servers").new_settings() if name == "production" else {}
    return Stack(folder, shared)
