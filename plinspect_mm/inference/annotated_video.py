"""Save the overlays of a run as MP4 files: one for each video, and one for the still images."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import av
import cv2
import numpy as np

from plinspect_mm.errors import BadImageError
from plinspect_mm.geometry.raster import resize_image, scale_size
from plinspect_mm.inference.atomic_directory import HIDDEN_PREFIX
from plinspect_mm.inference.output_files import (
    VIDEO_DIRECTORY,
    VIDEO_SUFFIX,
    iterate_names,
    print_edit_notice,
)
from plinspect_mm.inference.result_store import ResultStore
from plinspect_mm.structures.prediction import Record
from plinspect_mm.utils.hashing import hash_file, hash_values
from plinspect_mm.utils.image_io import read_image
from plinspect_mm.utils.notices import print_notice

_FRAMES_PER_SECOND = 2
_MAX_SIDE = 3840
_STILL_IMAGES_STEM = 'images'


def save_annotated_videos(store: ResultStore, records: Iterable[Record]) -> list[Path]:
    """Write the overlays of `records` in their order, and return the paths of the MP4 files."""
    groups: dict[str, dict[str, Record]] = {}
    for record in records:
        if 'error' not in record:
            is_frame = 'video' in record
            stem = PurePosixPath(record['source']).parent.name if is_frame else _STILL_IMAGES_STEM
            groups.setdefault(stem, {})[record['id']] = record
    return [
        _update_video(store, f'{VIDEO_DIRECTORY}/{stem}{VIDEO_SUFFIX}', list(group.values()))
        for stem, group in groups.items()
    ]


def _update_video(store: ResultStore, default_name: str, records: Sequence[Record]) -> Path:
    """Encode one file, unless it is up to date. An edited file is not overwritten."""
    inputs = hash_values([record['checksums']['overlay'] for record in records])
    with store.claim_key(default_name):
        previous = (store.read_state() or {}).get('videos', {}).get(default_name, {})
        if previous.get('inputs') == inputs and (store.path / previous['name']).exists():
            return store.path / previous['name']
        staged_path = store.path / f'{HIDDEN_PREFIX}video-{hash_values(default_name)}.mp4'
        try:
            _encode_video(staged_path, store.path, records)
            checksum = hash_file(staged_path)
            own_hashes = None, checksum, previous.get('checksum')
            names = iterate_names(default_name)
            name = next(name for name in names if store.hash_existing(name) in own_hashes)
            (store.path / name).parent.mkdir(exist_ok=True)
            staged_path.replace(store.path / name)
        finally:
            staged_path.unlink(missing_ok=True)
        if name != default_name:
            print_edit_notice(store.path, default_name, name)
        with store.synchronize():
            state = store.read_state() or {}
            entry = {'name': name, 'checksum': checksum, 'inputs': inputs}
            state['videos'] = state.get('videos', {}) | {default_name: entry}
            store.commit([store.plan_state_write(state)])
    return store.path / name


def _encode_video(path: Path, directory: Path, records: Sequence[Record]) -> None:
    size_wh = max(((record['width'], record['height']) for record in records), key=np.prod)
    width, height = (
        side + side % 2 for side in scale_size(size_wh, min(_MAX_SIDE / max(size_wh), 1))
    )
    with av.open(path, 'w', options={'movflags': '+faststart'}) as container:
        stream = container.add_stream('h264', _FRAMES_PER_SECOND, {'preset': 'veryfast'})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, 'yuv420p'
        for record in records:
            try:
                image = read_image(directory / record['overlay'])
            except BadImageError as error:  # the user replaced it
                print_notice(directory / record['overlay'], f'not in the video: {error}')
                continue
            frame = av.VideoFrame.from_ndarray(_letterbox_image(image, (width, height)), 'bgr24')
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _letterbox_image(image: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    image_wh = image.shape[1], image.shape[0]
    image = resize_image(image, scale_size(image_wh, np.divide(size_wh, image_wh).min()))
    extra_x, extra_y = size_wh[0] - image.shape[1], size_wh[1] - image.shape[0]
    top, left = extra_y // 2, extra_x // 2
    return cv2.copyMakeBorder(image, top, extra_y - top, left, extra_x - left, cv2.BORDER_CONSTANT)
