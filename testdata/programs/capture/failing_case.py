"""One failing test, for pytest."""

import time


def test_planted_failure():
    time.sleep(0.2)
    raise AssertionError("planted")
