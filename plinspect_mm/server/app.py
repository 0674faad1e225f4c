"""The routes of the review server. All of them are under a secret path prefix."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
from flask import Blueprint, Flask, Response, abort, jsonify, request, send_file
from werkzeug.exceptions import HTTPException

from plinspect_mm.errors import BadImageError, UsageError
from plinspect_mm.inference.findings_index import DecisionResult, UnknownFindingError
from plinspect_mm.inference.locations import has_content, resolve_source
from plinspect_mm.inference.original_images import read_original
from plinspect_mm.server.guards import install_guards
from plinspect_mm.server.session import ReviewSession
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.image_io import requires_reencoding
from plinspect_mm.visualization import encode_image, encode_report_page
from plinspect_mm.visualization.page_data import serialize_image

_MAX_REQUEST_BYTES = 100_000
_CACHE_SECONDS = 3600
# A file is never sent as HTML, whatever name a record gives it.
_MEDIA_TYPES = {'.jpg': 'image/jpeg', '.csv': 'text/csv', '.geojson': 'application/geo+json'}
_JPEG_PARAMETERS = (
    cv2.IMWRITE_JPEG_QUALITY, 97,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)  # fmt: skip


def create_app(session: ReviewSession, token: str) -> Flask:
    """Return the application that serves `session` under `/TOKEN/`."""
    app = Flask(__name__, static_folder=None)
    app.config['MAX_CONTENT_LENGTH'] = _MAX_REQUEST_BYTES
    install_guards(app)
    for blueprint in (_create_result_routes(session), _create_decision_routes(session)):
        app.register_blueprint(blueprint, url_prefix=f'/{token}')
    for error_type in (HTTPException, UsageError, BadImageError, OSError):
        app.register_error_handler(error_type, _describe_error)

    @app.get('/')
    def refuse_missing_token() -> Response:
        abort(403, 'Open the complete URL that `plinspect review` printed')

    return app


def _create_result_routes(session: ReviewSession) -> Blueprint:
    routes, index = Blueprint('results', __name__), session.index

    @routes.get('/')
    def send_page() -> Response:
        page = encode_report_page({**(session.build_update() or {}), 'title': index.path.name})
        return Response(page, headers={'Cache-Control': 'no-store'}, mimetype='text/html')

    @routes.get('/api/changes/<int:revision>')
    def send_changes(revision: int) -> Response:
        return jsonify(session.build_update(revision))

    @routes.get('/api/images/<image_id>/original')
    def send_original(image_id: str) -> Response:
        if not (image := index.images.get(image_id)):
            abort(404, f'No image has the id {image_id!r}')
        headers = {'Cache-Control': f'private, max-age={_CACHE_SECONDS}'}
        return Response(_encode_original(index.path, image.record), None, headers, 'image/jpeg')

    @routes.get('/<path:name>')
    def send_result_file(name: str) -> Response:
        path = session.resolve_result_file(name)
        if not path or path.suffix not in _MEDIA_TYPES:
            abort(404, 'This is not a result file of the directory')
        return send_file(path, _MEDIA_TYPES[path.suffix])

    return routes


def _create_decision_routes(session: ReviewSession) -> Blueprint:
    routes, index = Blueprint('decisions', __name__), session.index

    def describe_result(result: DecisionResult) -> Response:
        images = filter(None, map(index.images.get, result.image_ids))
        return jsonify(decision_id=result.id, images=list(map(serialize_image, images)))

    @routes.patch('/api/images/<image_id>/findings/<finding_id>')
    def decide_finding(image_id: str, finding_id: str) -> Response:
        changes = _read_fields(state=str, label=str, note=str)
        return describe_result(index.decide_finding(image_id, finding_id, **changes))

    @routes.patch('/api/images/<image_id>')
    def mark_reviewed(image_id: str) -> Response:
        return describe_result(index.mark_reviewed(image_id, **_read_fields(is_reviewed=bool)))

    @routes.delete('/api/decisions/<decision_id>')
    def undo_decision(decision_id: str) -> Response:
        return describe_result(index.undo_decision(decision_id))

    return routes


def _read_fields(**types: type) -> dict[str, Any]:
    """Return the request's JSON object, which must have some of the keys of `types`."""
    fields = request.get_json()
    is_object = isinstance(fields, dict) and fields
    if not is_object or any(type(value) is not types.get(key) for key, value in fields.items()):
        expected = ', '.join(f'{key} ({value_type.__name__})' for key, value_type in types.items())
        abort(400, f'Expected a JSON object with any of {expected}')
    return fields


def _encode_original(directory: Path, record: Record) -> bytes:
    """Return the input image as a JPEG file that a browser displays as the model saw it."""
    path = resolve_source(directory, record['source'])
    with suppress(BadImageError):
        is_jpeg = path.suffix.lower() in ('.jpg', '.jpeg') and not requires_reencoding(path)
        if is_jpeg and has_content(path, record.get('content_hash')):
            return path.read_bytes()
    return encode_image('.jpg', read_original(directory, record), _JPEG_PARAMETERS)


def _describe_error(error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.code, error.description
        case UnknownFindingError() | BadImageError():
            status, message = 404, str(error)
        case _:
            status, message = 400 if isinstance(error, UsageError) else 500, str(error)
    return Response((message or '').encode(errors='replace'), status, mimetype='text/plain')
