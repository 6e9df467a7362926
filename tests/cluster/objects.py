"""As much of S3 as labd uses for small files, in memory. `python -m benchmarks.cluster_outage` uses a real server."""

import base64
import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # For `Expect: 100-continue`.

    def answer(self):
        server, (path, _, _) = self.server, self.path.partition("?")
        sent, key = self.rfile.read(int(self.headers.get("Content-Length", 0))), path.removeprefix("/frames")
        server.seen.append((self.command, path, self.headers.get("Authorization")))
        server.before(self.command)
        status, body = 200, b""
        objects = server.owners if key.endswith(".owner") else server.objects
        checksum = base64.b64encode(hashlib.md5(sent).digest()).decode()
        if server.down:
            status, body = 503, b"<Error><Code>ServiceUnavailable</Code></Error>"
        elif server.should_fail(self.command, key):
            status, body = 500, b"<Error><Code>InternalError</Code></Error>"
        elif not key:
            body = b"<ListBucketResult/>"
        elif self.command == "PUT" and self.headers.get_all("Content-MD5") != [checksum]:  # As with Object Lock.
            status, body = 400, b"<Error><Code>InvalidRequest</Code></Error>"
        elif self.command == "PUT":
            objects[key] = sent
        elif self.command == "DELETE":
            objects.pop(key, None)
        elif key in objects:
            body = objects[key]
        else:
            status, body = 404, b"<Error><Code>NoSuchKey</Code></Error>"
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


class Objects(ThreadingHTTPServer):
    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.seen, self.down, self.before = {}, [], False, lambda method: None
        self.owners = {}
        self.should_fail = lambda method, key: False
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        self.settings = {"endpoint": self.url, "bucket": "frames", "access_key": "ours", "secret_key": "a-secret-key"}

    def hashes(self):
        return {key.rpartition("/")[2] for key in list(self.objects)}


@contextmanager
def run_objects(tls_context=None):
    with Objects(tls_context) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
