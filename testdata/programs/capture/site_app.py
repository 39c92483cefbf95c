"""A WSGI application with two views, each of which answers with its worker's pid."""

import os
import time


def work():
    deadline = time.monotonic() + 0.02
    while time.monotonic() < deadline:
        pass


def cart_view():
    work()


def search_view():
    work()


def application(environ, start_response):
    {"/cart": cart_view, "/search": search_view}[environ["PATH_INFO"]]()
    start_response("200 OK", [])
    return [b"pid=%d" % os.getpid()]
