"""A small model, and a server on loopback that hands out files as the Hugging Face hub does."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from labd.detectors import libraries

REVISION = "0123456789" * 4


def save_small_detr(folder):
    with libraries.building():
        import torch
        from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor

        torch.manual_seed(0)
        config = DetrConfig(backbone="test_resnet", d_model=32, encoder_layers=1, decoder_layers=1, num_queries=5)
        DetrForObjectDetection(config).save_pretrained(folder)
        DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160}).save_pretrained(folder)
    return folder


def hub_pages(repository, files):
    listing = {"id": repository, "sha": REVISION, "siblings": [{"rfilename": name} for name in files]}
    return {
        f"/api/models/{repository}": json.dumps(listing).encode(),
        f"/api/models/{repository}/revision/{REVISION}": json.dumps(listing).encode(),
        **{f"/{repository}/resolve/{REVISION}/{name}": content for name, content in files.items()},
    }


@contextlib.contextmanager
def serving(pages, withheld_bytes=0):
    """Yields the server's address and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            asked.append(path)
            body = pages.get(path, b"")
            self.send_response(200 if path in pages else 404)
            if path not in pages:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", str(len(body) + withheld_bytes))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", REVISION)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
