"""Tests for pytest and for unittest."""
import os
import time
import unittest

import pytest
from work import note, spend


def pytest_id():
    return os.environ["PYTEST_CURRENT_TEST"].rsplit(" ", 1)[0]


@pytest.fixture
def database():
    spend(pytest_id(), 0.3)


@pytest.mark.parametrize("size", ["small", "größer"])
def test_import(database, size):
    spend(pytest_id(), 0.1 * len(size))


class Mixin:
    pass


class Orders(Mixin, unittest.TestCase):
    def run(self, result=None):
        start = time.perf_counter()
        super().run(result)
        seconds = time.perf_counter() - start
        note(pytest_id() if "PYTEST_CURRENT_TEST" in os.environ else self.id(), seconds)

    def test_refund(self):
        time.sleep(0.8)
