"""A pytest suite with one slow test among many quick ones."""

import json
import time

import pytest


@pytest.fixture
def orders():
    return [{"id": number, "lines": list(range(10))} for number in range(200)]


@pytest.mark.parametrize("number", range(40))
def test_order_has_lines(orders, number):
    assert orders[number]["lines"]


def test_export_of_all_orders(orders):
    deadline = time.monotonic() + 0.6
    while time.monotonic() < deadline:
        assert json.loads(json.dumps(orders, indent=2)) == orders
