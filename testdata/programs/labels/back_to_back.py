"""Calls a Flask application with no server and no pause, so that frames and objects come back at the same addresses.

`same COUNT` makes identical requests. `mixed SECONDS` takes turns among views that last some tens of microseconds.
The seconds are of CPU time, so that a busy machine takes no fewer samples of the views.
"""
import io
import sys
import time

import flask

app = flask.Flask(__name__)


@app.get("/same")
def same():
    time.sleep(0.05)
    return ""


@app.get("/left/<name>")
def left(name):
    return str(sum(range(5000)))


@app.get("/right/<name>")
def right(name):
    return str(sum(range(5000)))


def get(path):
    method, protocol = b"GET HTTP/1.1".decode().split()
    environ = {"REQUEST_METHOD": method, "SERVER_PROTOCOL": protocol, "PATH_INFO": path, "wsgi.input": io.BytesIO(),
               "SERVER_NAME": "localhost", "SERVER_PORT": "80", "wsgi.url_scheme": "http"}
    list(app(environ, lambda *_: None))


if sys.argv[1] == "same":
    for _ in range(int(sys.argv[2])):
        get("/same")
else:
    print("ready", flush=True)
    end = time.process_time() + float(sys.argv[2])
    while time.process_time() < end:
        for path in ["left", "right", "right"]:
            get(f"/{path}/secret")
