"""Refuse the requests of other web sites, and keep them from embedding a response."""

from flask import Flask, Response, abort, request

_RESPONSE_HEADERS = {
    'Content-Security-Policy': "frame-ancestors 'none'",
    'Cross-Origin-Resource-Policy': 'same-origin',
    'Referrer-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
}


def install_guards(app: Flask) -> None:
    """Make `app` answer only for a loopback host name, and only to its own pages."""
    # Against DNS rebinding. Any port is accepted, so that a forwarded one works.
    app.config['TRUSTED_HOSTS'] = ['127.0.0.1', 'localhost']
    app.before_request(_refuse_other_origins)
    app.after_request(_add_headers)


def _refuse_other_origins() -> None:
    is_own_origin = request.origin in (None, f'http://{request.host}')
    is_own_site = request.headers.get('Sec-Fetch-Site') in (None, 'none', 'same-origin')
    # As when the URL is clicked in the output of a notebook.
    is_link = request.method == 'GET' and request.headers.get('Sec-Fetch-Dest') == 'document'
    if not (is_own_origin and (is_own_site or is_link)):
        abort(403, 'Requests from other origins are refused')


def _add_headers(response: Response) -> Response:
    response.headers.update(_RESPONSE_HEADERS)
    return response
