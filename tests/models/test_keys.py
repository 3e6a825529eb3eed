import pytest

from potstill import local
from potstill_models import keys
from potstill_models.errors import Invalid


def bootstrap(stack, key):
    backend = stack.backend(bootstrap_key=key)
    return keys.bootstrap(backend.database, backend.settings)


def test_a_new_bootstrap_key_replaces_the_old_one(stack):
    database = stack.backend().database
    project_id = keys.callers(database, [bootstrap(stack, "old")])["old"].project_id
    found = keys.callers(database, [bootstrap(stack, "new"), "old"])
    assert found == {"new": keys.Caller(project_id, operator=True, read_only=False)}


def test_a_revoked_bootstrap_key_stays_revoked(stack):
    database = stack.backend().database
    keys.revoke(database, bootstrap(stack, "leaked"))
    assert not keys.callers(database, [bootstrap(stack, "leaked")])


def test_only_a_key_that_was_merely_replaced_comes_back(stack):
    database = stack.backend().database
    keys.revoke(database, revoked := keys.create(database, "search", operator=True))
    assert not keys.callers(database, [bootstrap(stack, revoked)])
    assert keys.callers(database, [bootstrap(stack, key) for key in "aba"]).keys() == {"a"}


def test_only_the_embedded_stack_makes_its_own_key(stack):
    key = bootstrap(stack, "")
    path = stack.folder / "data" / local.KEY_FILE
    if stack.embedded:
        assert key == path.read_text() == bootstrap(stack, "")
        assert path.stat().st_mode & 0o777 == 0o600
    else:
        assert (key, path.exists()) == (None, False)


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_project_name_is_plain(stack):
    with pytest.raises(Invalid, match="project name"):
        keys.create(stack.backend().database, "a\nb")
