"""Run the review application on a loopback port, and write the report files in the background."""

import secrets
import socket
import time
from pathlib import Path
from threading import Event, Thread
from typing import Any, Self, override

from werkzeug.serving import WSGIRequestHandler, make_server

from plinspect_mm.errors import UsageError
from plinspect_mm.paths import AnyPath
from plinspect_mm.server.app import create_app
from plinspect_mm.server.session import ReviewSession
from plinspect_mm.utils.notices import print_notice

_HOST = '127.0.0.1'
_SHUTDOWN_POLL_SECONDS = 0.1
_MIN_WRITE_INTERVAL_SECONDS = 1
_MAX_WRITE_LOAD = 0.1  # the fraction of the time that rewriting large reports may take


class _QuietRequestHandler(WSGIRequestHandler):
    @override
    def log_request(self, *arguments: Any, **options: Any) -> None:
        pass


class ReviewServer:
    """A context manager that serves the review page of `directory` from background threads.

    Args:
        port: 0 selects a free one.

    Attributes:
        url: The page's address. Its random path keeps out other accounts on this machine.

    Raises:
        UsageError: `directory` has no results, or `port` is not available.
    """

    def __init__(self, directory: AnyPath, port: int = 0) -> None:
        self._session, token = ReviewSession(Path(directory)), secrets.token_urlsafe(16)
        try:
            # Werkzeug would exit the process if it could not bind the port itself.
            listener = socket.create_server((_HOST, port))
        except (OSError, OverflowError) as error:
            raise UsageError(f'--port {port} is not available: {error}') from error
        with listener:
            self._server = make_server(
                _HOST,
                port,
                create_app(self._session, token),
                threaded=True,
                request_handler=_QuietRequestHandler,
                fd=listener.fileno(),
            )
            self.url = f'http://{_HOST}:{listener.getsockname()[1]}/{token}/'
        self._stop_event = Event()
        self._threads = [
            Thread(target=self._server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True),
            Thread(target=self._write_reports_periodically, daemon=True),
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_event.set()
        self._server.shutdown()
        for thread in self._threads:
            thread.join()
        self._session.index.refresh()
        self._session.write_reports()

    def _write_reports_periodically(self) -> None:
        duration, last_message = 0.0, None
        while not self._stop_event.wait(_MIN_WRITE_INTERVAL_SECONDS + duration / _MAX_WRITE_LOAD):
            start_time = time.monotonic()
            try:
                self._session.write_reports()
                last_message = None
            except (OSError, UsageError) as error:  # such as a CSV file that Excel has locked
                if (message := f'the reports were not updated: {error}') != last_message:
                    print_notice(self._session.index.path, last_message := message)
            duration = time.monotonic() - start_time
