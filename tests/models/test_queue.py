import subprocess
import sys

from tests.support.system import clean_environment

RING = """
import sys
from potstill_models.queue import Queue
from potstill_models.settings import Settings

queue, before = Queue(Settings()), set(sys.modules)
queue.ring("cpu")
print(*sorted(name for name in sys.modules.keys() - before if name.startswith(("celery", "kombu"))))
"""


def test_ringing_imports_nothing_that_a_starting_worker_could_be_importing(tmp_path):
    environment = clean_environment() | {"POTSTILL_DATA_DIR": str(tmp_path)}
    imported = subprocess.check_output([sys.executable, "-c", RING], env=environment, text=True)
    assert imported.split() == []
