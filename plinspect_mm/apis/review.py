"""`plinspect review`: accept, reject and correct findings in a browser."""

import time
import webbrowser
from contextlib import suppress

from plinspect_mm.paths import AnyPath


def review(directory: AnyPath, *, port: int = 0, open_browser: bool = False) -> None:
    """Serve the review page of an output directory on loopback, until Ctrl+C.

    It prints the page's URL. `plinspect_mm.server.ReviewServer` does the same without blocking.

    Args:
        directory: The `out` of `run` or `fit`.
        port: 0 selects a free one.
        open_browser: Also open the URL in the default browser.

    Raises:
        UsageError: `directory` has no results, or `port` is not available.
    """
    from plinspect_mm.server import ReviewServer

    with ReviewServer(directory, port) as server, suppress(KeyboardInterrupt):
        print(f'Reviewing {directory} at {server.url}\nPress Ctrl+C to stop.', flush=True)
        if open_browser:
            webbrowser.open(server.url)
        while True:
            time.sleep(3600)
