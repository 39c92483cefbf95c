"""A stand-in for Grafana Pyroscope's `POST /ingest`, on loopback, written from its documentation.

Arguments: a folder for the bodies, the statuses of its first answers, and for TLS a PEM file with
a key and a certificate. Prints its port, and then a line of JSON for each request.
"""

import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

folder, statuses, numbers = Path(sys.argv[1]), json.loads(sys.argv[2]), count()
NEVER_ANSWER = 0


class Ingest(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = folder / f"{next(numbers)}.pb.gz"
        body.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        status = statuses.pop(0) if statuses else 200
        if url.path != "/ingest":
            status = 404
        elif not {"name", "from", "until"} <= query.keys():
            status = 400
        headers = {key.lower(): value for key, value in self.headers.items()}
        request = {"status": status, "query": query, "headers": headers, "body": str(body)}
        print(json.dumps(request), flush=True)
        if status == NEVER_ANSWER:
            threading.Event().wait()
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", 0), Ingest)
if len(sys.argv) > 3:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
