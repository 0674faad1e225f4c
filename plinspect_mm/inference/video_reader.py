"""Decode the intact frames of a video with PyAV."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from tqdm import tqdm

from plinspect_mm.errors import BadImageError
from plinspect_mm.inference.video_loss import LossDetector

_CONTAINER_OPTIONS = {
    'protocol_whitelist': 'file',  # a playlist with a video suffix must not open connections
    'fflags': '+sortdts',  # reads an AVI by its index, so that damage does not shift timestamps
}
# H.273 matrix coefficients. FFmpeg's scaler refuses the others, such as reserved values.
_CONVERTIBLE_COLORSPACES = frozenset({0, 1, 4, 5, 6, 7, 9})
_UNSPECIFIED_COLORSPACE = 2


@dataclass(frozen=True)
class Frame:
    """A decoded frame, which is converted from the decoder's pixel format only on request.

    Attributes:
        index: Its position among all decoded frames, from 0.
        time: Seconds from the start of the video stream.
        segment_index: The number of lost time spans before it.
    """

    index: int
    time: float
    segment_index: int
    _decoded: av.VideoFrame
    _gray_converter: VideoReformatter

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size before rotation."""
        return self._decoded.width, self._decoded.height

    @property
    def quarter_turns(self) -> int:
        """The number of counterclockwise turns by 90°, from 0 to 3, that make it upright."""
        return round(self._decoded.rotation / 90) % 4

    def to_bgr(self) -> np.ndarray:
        """Return the upright (H, W, 3) uint8 image."""
        image = self._decoded.to_ndarray(format='bgr24', interpolation='BICUBIC')
        return np.ascontiguousarray(np.rot90(image, self.quarter_turns))

    def to_gray(self, long_side: int) -> np.ndarray:
        """Return the unrotated luma plane, reduced by an integer factor to about `long_side`."""
        width, height = self.size_wh
        factor = max(round(max(width, height) / long_side), 1)
        size_wh = max(width // factor, 1), max(height // factor, 1)
        gray = self._gray_converter.reformat(
            self._decoded, *size_wh, 'gray', interpolation='AREA', threads=1
        )
        return np.ascontiguousarray(gray.to_ndarray())


class VideoReader:
    """Iterates over the intact frames of a video file.

    Attributes:
        error: After the iteration, a message that names the lost time spans, or None.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: str | None = None

    def __iter__(self) -> Iterator[Frame]:
        """Yield frames in presentation order. Raise `BadImageError` if the file has no video."""
        with self._open_container() as container:
            stream = _select_stream(container)
            detector, gray_converter = LossDetector(container, stream), VideoReformatter()
            frames = tqdm(
                _decode_stream(container, stream, detector),
                desc=self.path.name,
                total=stream.frames or None,
                unit='frame',
                leave=False,
                disable=None,
            )
            for index, decoded in enumerate(frames):
                if decoded.colorspace not in _CONVERTIBLE_COLORSPACES:
                    decoded.colorspace = _UNSPECIFIED_COLORSPACE
                if (time := detector.add_frame(decoded)) is not None:
                    yield Frame(index, time, len(detector.lost_spans), decoded, gray_converter)
            self.error = detector.describe_loss()

    def _open_container(self) -> InputContainer:
        try:
            return av.open(self.path, container_options=_CONTAINER_OPTIONS)
        except OSError as error:
            raise BadImageError(error.strerror) from error
        except av.FFmpegError as error:
            raise BadImageError('not a video, or truncated before its index') from error


def _select_stream(container: InputContainer) -> av.VideoStream:
    """Return the first video stream that is not cover art, with its decoder configured."""
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & Disposition.attached_pic:
            stream.codec_context.thread_type = 'AUTO'
            if stream.codec_context.name == 'mjpeg':  # by default it ignores corrupt data
                stream.codec_context.options = {'err_detect': 'explode'}
            return stream
    raise BadImageError('the file has no video stream in a supported format')


def _decode_stream(
    container: InputContainer, stream: av.VideoStream, detector: LossDetector
) -> Iterator[av.VideoFrame]:
    """Decode every packet that can be decoded, reporting packets and errors to `detector`."""

    def decode_packet(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return stream.decode(packet)
        except av.EOFError:
            return []
        except av.FFmpegError:
            detector.add_decoding_error()
            return [] if packet else decode_packet(None)  # draining continues after an error

    try:
        for packet in container.demux():
            if packet.size:  # an empty packet would drain the decoder
                detector.add_packet(packet)
                if packet.stream_index == stream.index:
                    yield from decode_packet(packet)
    except av.FFmpegError:
        detector.add_read_error()
    while frames := decode_packet(None):
        yield from frames
