"""A pytest suite with one slow test among many quick ones."""

import difflib
import time

import pytest


@pytest.mark.parametrize("count", range(20))
def test_total(count):
    assert sum(range(count)) == count * (count - 1) // 2


def test_duplicate_orders():
    orders = [f"order {number * 7919 % 1000} for customer {number}" for number in range(60)]
    deadline = time.monotonic() + 0.8
    while time.monotonic() < deadline:
        assert difflib.get_close_matches(orders[0], orders)
