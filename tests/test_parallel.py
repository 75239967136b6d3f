import signal
import threading
import time

import pytest

from provisioner._base.parallel import map_in_threads


def test_ctrl_c_that_another_thread_receives_stops_the_wait():
    cancelled = threading.Event()
    finished = []

    def work(_):
        time.sleep(0.3)  # The main thread must be waiting by now.
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        if not cancelled.wait(5):
            finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(work, [1], cancel=cancelled.set)
    assert not finished
