import hashlib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import text

import potstill_migrations
from potstill.errors import PotstillError

SAVED = sorted(Path(__file__).with_name("saved").glob("*.zip"))


def test_the_migrations_build_the_tables_that_the_code_declares(stack):
    database = stack.backend().database
    assert potstill_migrations.is_current(database)
    command.check(potstill_migrations.configure(database))


def test_several_first_starts_migrate_once(stack):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: stack.run("migrate"), range(2)))
    assert [result.returncode for result in results] == [0, 0], results


@pytest.mark.parametrize("stack_name", ["embedded"])
class TestDataFolders:
    def test_a_newer_schema_is_refused(self, stack):
        database = stack.backend().database
        with database.write() as session:
            session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(PotstillError, match="newer Potstill"):
            potstill_migrations.upgrade(database)

    def test_each_schema_has_a_saved_folder(self, stack):
        """Save one with `python -m tests.migrations.save`."""
        config = potstill_migrations.configure(stack.backend().database)
        revisions = ScriptDirectory.from_config(config).walk_revisions()
        assert {path.stem for path in SAVED} == {script.revision for script in revisions}

    @pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
    def test_a_saved_folder_still_gives_its_students(self, stack, samples, saved):
        with zipfile.ZipFile(saved) as archive:
            archive.extractall(stack.folder / "data")
        with stack.serve_here().operator(samples) as project:
            client = project.client
            assert {job.status for job in client.jobs()} == {"succeeded", "failed", "cancelled"}
            (job,) = client.jobs(status="succeeded", metadata={"saved": "yes"})
            assert list(client.events(job.id))
            assert list(client.metrics(job.id))
            checksums = project.checksums(job.id)
            for path in client.download_all(job.id, stack.folder / "student"):
                assert hashlib.sha256(path.read_bytes()).hexdigest() == checksums[path.name]
        student = onnxruntime.InferenceSession(stack.folder / "student/student.onnx")
        assert student.run(None, {"x": np.ones((2, 6), np.float32)})[0].shape == (2, 3)
