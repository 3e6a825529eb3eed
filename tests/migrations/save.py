"""Saves a data folder in today's format, which every later version must open."""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.script import ScriptDirectory

import potstill_migrations
from tests.support import samples
from tests.support.service import Stack

if __name__ == "__main__":
    with TemporaryDirectory() as folder, Stack(Path(folder), {}) as stack:
        service = stack.serve()
        with service.operator(samples.write(stack.folder)) as project:
            project.finish(student={"hidden": [2]}, metadata={"saved": "yes"})
            project.client.wait(project.submit(teacher=project.files["transfer_set"]))
            project.client.cancel(project.submit(device="gpu"))
        service.worker.stop()
        database = service.backend.database
        database.engine.dispose()
        head = ScriptDirectory.from_config(
            potstill_migrations.configure(database)
        ).get_current_head()
        data, target = stack.folder / "data", Path(__file__).with_name("saved") / f"{head}.zip"
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted([*data.glob("database/*"), *data.glob("objects/**/*")]):
                if path.is_file():
                    archive.write(path, path.relative_to(data))
