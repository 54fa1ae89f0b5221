"""Finding the newest of a span of releases."""

import subprocess
import sys
import threading
from itertools import combinations

from torchdoctor.repair.index import newest_with


def search(count, has):
    reads = []
    found = newest_with(range(count), lambda release: reads.append(release) or has(release))
    assert len(reads) == len(set(reads))
    return found, len(reads)


def test_every_span_is_found_however_short():
    for count in range(25):
        assert search(count, lambda release: False) == (None, count)
        for start, end in combinations(range(count + 1), 2):
            has = range(start, end).__contains__
            assert search(count, has)[0] == start


def test_a_long_history_takes_few_reads():
    for start in range(500):
        found, reads = search(600, range(start, 600).__contains__)
        assert found == start
        assert reads <= 28
    assert search(600, lambda release: False) == (None, 40)


def test_releases_are_read_side_by_side():
    together = threading.Barrier(4, timeout=20)
    assert search(8, lambda release: together.wait() is None) == (None, 8)


def test_ctrl_c_does_not_wait_for_a_read():
    program = """
import signal, threading
from torchdoctor.repair.index import newest_with
signal.signal(signal.SIGINT, signal.default_int_handler)
def stalled(release):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()
newest_with([0], stalled)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert "KeyboardInterrupt" in done.stderr


def test_a_release_that_cannot_be_read_hides_no_other():
    for start in range(39):
        for unreadable in range(40):
            answers = [release >= start for release in range(40)]
            answers[unreadable] = None
            assert search(40, answers.__getitem__)[0] == answers.index(True)


def test_a_run_of_unknowns_is_not_read_through():
    found, reads = search(300, lambda release: True if release >= 100 else None)
    assert found == 100
    assert reads <= 40
