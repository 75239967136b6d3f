import gc
import time

from provisioner._base.parallel import map_in_threads
from provisioner.inputs.setup_script import SetupScript
from provisioner.model.requirement import parse_requirement


def test_scripts_and_markers_are_read_in_threads_at_once():
    def read(number, depth=0):
        if depth < number % 7:  # The fault shows only between threads that are at different depths.
            return read(number, depth + 1)
        script = SetupScript(f"setup(name='p{number}', data={[[0]] * 300})")
        return script.text("name"), parse_requirement(f"p{number} ; os_name == 'posix'").name

    def let_another_thread_run(*_):
        time.sleep(0.0001)

    gc.callbacks.append(let_another_thread_run)
    try:
        found = map_in_threads(read, range(100), threads=8)
    finally:
        gc.callbacks.remove(let_another_thread_run)

    assert found == [(f"p{number}", f"p{number}") for number in range(100)]
