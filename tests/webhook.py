"""An alert and heartbeat service on loopback."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Webhook:
    port: int = 0
    is_available: bool = True
    refused_count: int = 0
    heartbeat_count: int = 0
    alerts: list = field(default_factory=list)

    @property
    def alert_url(self):
        return f"json://127.0.0.1:{self.port}/secret-path"

    @property
    def heartbeat_url(self):
        return f"http://127.0.0.1:{self.port}/secret-path"

    def find_alerts(self, text):
        return [alert for alert in self.alerts if text in alert["title"]]


@contextmanager
def run_webhook():
    webhook = Webhook()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_available = webhook.is_available
            if is_available:
                webhook.alerts.append(alert)
            else:
                webhook.refused_count += 1
            self.send_response(200 if is_available else 503)
            self.end_headers()

        def do_GET(self):
            webhook.heartbeat_count += 1
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        webhook.port = server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield webhook
        finally:
            server.shutdown()
