"""A daemon's API in a thread of the test's process, with none of the daemon's lanes running."""

import socket
import threading
from contextlib import closing, contextmanager

import uvicorn

from labd.api.app import create_app
from labd.client.connection import Connection
from labd.daemon import config
from labd.daemon.daemon import Daemon


class InProcessApi:
    def __init__(self, daemon, port):
        self.house = daemon.house
        self.connection = Connection(f"http://127.0.0.1:{port}", daemon.admin_token)
        self.before_request = lambda path: None
        """Called with the path of each request."""
        self._app = create_app(daemon)

    async def __call__(self, scope, receive, send):
        self.before_request(scope["path"])
        await self._app(scope, receive, send)


@contextmanager
def open_api(directory):
    directory.mkdir()
    settings_file = directory / "labd.toml"
    settings_file.write_text('name = "r"\nmin_free_gb = 0')
    with closing(Daemon(config.load(settings_file))) as daemon, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        api = InProcessApi(daemon, listener.getsockname()[1])
        server = uvicorn.Server(uvicorn.Config(api, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield api
        finally:
            api.connection.close()
            server.should_exit = True
            thread.join()
