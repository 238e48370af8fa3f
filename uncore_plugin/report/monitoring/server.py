"""Serves the latest interval to Prometheus."""

from __future__ import annotations

import socket
import sys
import threading
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import MetricsHandler

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.report.monitoring.prometheus import Latest

_SILENCE_S = 10
"""After this long a connection that neither sends nor takes anything is closed."""


class Server(ThreadingTCPServer):
    """The library's own server would keep a thread for ever for each client that hangs."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int) -> None:
        self._latest = Latest()

        class Handler(MetricsHandler):
            registry = self._latest.registry
            timeout = _SILENCE_S

        try:
            self.address_family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            super().__init__(address, Handler)  # type: ignore[arg-type]
        except (OSError, UnicodeError) as error:
            cause = reason(error) if isinstance(error, OSError) else "that is no host name"
            raise UncoreError(f"cannot listen on {host}, port {port}: {cause}. Give --listen another.") from error
        threading.Thread(target=self.serve_forever, args=(0.25,), name="uncore-server", daemon=True).start()

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"

    def put(self, interval: Interval) -> None:
        self._latest.interval = interval

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that goes away is no fault of ours."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()
