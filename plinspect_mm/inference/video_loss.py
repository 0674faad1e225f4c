"""Determine the time spans of a video whose data was lost.

A gap in the timestamps or a low frame count does not prove a loss, because variable frame rates,
edit lists and longer audio tracks cause both. The evidence used here is a decoding error, a corrupt
packet or frame, bytes that the demuxer skipped, and packets that the header declares but the file
lacks.
"""

import heapq
import math
import re
from collections.abc import Iterable

import av
from av.container import InputContainer

_DEFAULT_FRAME_RATE = 25
_MAX_BLOCK_OVERHEAD = 32  # bytes of Matroska structure per packet
_MAX_CLUSTER_OVERHEAD = 96
_MAX_REORDER_FRAMES = 16
_MAX_LISTED_SPANS = 10
# H.264 and HEVC escape runs of zeros, except for padding before a start code or at the end.
_ZERO_BLOCK = bytes(32)
_ZEROS_BEFORE_DATA = re.compile(rb'\x00{32}[^\x00\x01]')


class LossDetector:
    """Follows the packets and frames of one video stream, and collects the lost time spans.

    A span extends to the next intact keyframe, because the frames before it are predicted from
    the lost ones. Times are in seconds from the start of the stream.

    Attributes:
        lost_spans: (start, end) of each span that has ended so far.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.lost_spans: list[tuple[float, float]] = []
        self._container, self._stream = container, stream
        self._is_matroska = 'matroska' in container.format.name
        self._has_nal_units = stream.codec_context.name in ('h264', 'hevc')
        self._time_base = float(stream.time_base or 0)
        self._start_time = (stream.start_time or 0) * self._time_base
        self._frame_interval = 1 / float(stream.guessed_rate or _DEFAULT_FRAME_RATE)

        self._packet_count = self._end_dts = 0
        self._next_byte_offset: float = math.inf
        self._video_end_time = self._container_end_time = 0.0  # of the packets that were read
        self._first_keyframe_time: float | None = None
        self._pending_times: list[float] = []  # heap of the packets that have no frame yet
        self._corrupt_times: list[float] = []  # heap
        self._resync_time = -math.inf  # of the last packet that followed skipped bytes
        self._error_time_limit = -math.inf  # no packet that the decoder rejected is later
        self._has_read_error = False

        self._frame_time: float | None = None
        self._intact_end_time = 0.0
        self._is_in_lost_span = False

    def add_packet(self, packet: av.Packet) -> None:
        """Record a packet of any stream, in file order."""
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None and packet.time_base:
            end_time = float((timestamp + (packet.duration or 0)) * packet.time_base)
            self._container_end_time = max(self._container_end_time, end_time)
        if packet.stream_index != self._stream.index:
            self._next_byte_offset += packet.size + _MAX_BLOCK_OVERHEAD
            return
        self._packet_count += 1
        self._end_dts = (packet.dts or 0) + (packet.duration or 1)
        time = self._video_end_time if timestamp is None else self._to_seconds(timestamp)
        self._video_end_time = max(self._video_end_time, time + self._get_duration(packet))
        if self._is_matroska and packet.pos is not None:
            # After damage, the demuxer silently skips to the next cluster.
            if packet.pos > self._next_byte_offset + _MAX_CLUSTER_OVERHEAD:
                self._resync_time = time
            self._next_byte_offset = packet.pos + packet.size + _MAX_BLOCK_OVERHEAD
        if packet.is_corrupt or (self._has_nal_units and _has_zeroed_block(bytes(packet))):
            heapq.heappush(self._corrupt_times, time)
        if packet.is_keyframe and self._first_keyframe_time is None:
            self._first_keyframe_time = time
        # Frames before the first keyframe refer to data that trimming has removed.
        is_decodable = self._first_keyframe_time is not None and time >= self._first_keyframe_time
        if is_decodable and not packet.is_discard:
            heapq.heappush(self._pending_times, time)

    def add_decoding_error(self) -> None:
        """Record that the decoder rejected a packet, which its threads leave unidentified."""
        self._error_time_limit = self._video_end_time

    def add_read_error(self) -> None:
        """Record that the demuxer failed before the end of the file."""
        self._has_read_error = True

    def add_frame(self, frame: av.VideoFrame) -> float | None:
        """Record the next decoded frame. Return its time, or None if it is in a lost span."""
        previous_time = self._frame_time
        time = self._frame_time = self._get_frame_time(frame)

        packet_time = time if frame.pts is None else self._to_seconds(frame.pts)
        corrupt_times = _pop_until(self._corrupt_times, packet_time)
        dropped_times = set(_pop_until(self._pending_times, packet_time)) - {packet_time}
        # Each field of an interlaced frame may have its own packet.
        follows_error = self._count_failed(dropped_times) > frame.interlaced_frame
        follows_resync = (
            previous_time is not None
            and time - previous_time > 1.5 * self._frame_interval
            and self._resync_time > previous_time
            and self._resync_time - time < _MAX_REORDER_FRAMES * self._frame_interval
        )
        is_corrupt = frame.is_corrupt or frame.decode_error_flags or packet_time in corrupt_times
        if is_corrupt or corrupt_times or follows_error or follows_resync:
            self._is_in_lost_span = True
        if self._is_in_lost_span:
            if is_corrupt or not frame.key_frame:
                return None
            self.lost_spans.append((min(self._intact_end_time, time), time))
            self._is_in_lost_span = False
        self._intact_end_time = time + self._get_duration(frame)
        return time

    def describe_loss(self) -> str | None:
        """After the last frame, return an error message that names the lost spans, if any."""
        if self._frame_time is None:
            return 'no frame of the video can be decoded'
        spans = [f'{start:.2f} s to {end:.2f} s' for start, end in self.lost_spans]
        declared_end_time = self._find_declared_end_if_truncated()
        has_failed_packets = self._count_failed(self._pending_times) > 0
        if self._has_read_error and declared_end_time is None:
            spans.append(f'{self._intact_end_time:.2f} s to the end')
        elif (
            declared_end_time or self._is_in_lost_span or has_failed_packets or self._corrupt_times
        ):
            end_time = max(declared_end_time or 0, self._video_end_time)
            spans.append(f'{self._intact_end_time:.2f} s to the end ({end_time:.2f} s)')
        if len(spans) > _MAX_LISTED_SPANS:
            omitted_count = len(spans) - _MAX_LISTED_SPANS
            spans[_MAX_LISTED_SPANS - 1 : -1] = [f'{omitted_count} more span(s)']
        return f'the video is truncated or damaged: lost {", ".join(spans)}' if spans else None

    def _find_declared_end_if_truncated(self) -> float | None:
        """Return the end time that the header declares, if the packets ended before it."""
        stream, format_name = self._stream, self._container.format.name
        if 'mp4' in format_name:
            is_truncated = self._packet_count < sum(
                1 for entry in stream.index_entries if entry.size
            )
            return (stream.duration or 0) * self._time_base if is_truncated else None
        if format_name == 'avi':  # its decoding timestamps count the frames
            is_truncated = self._end_dts < stream.frames - 1
            return stream.frames * self._time_base if is_truncated else None
        if self._is_matroska:
            # The container's duration is that of its longest track.
            duration = (self._container.duration or 0) / av.time_base
            if duration - self._container_end_time <= 1.5 * self._frame_interval:
                return None
            if match := re.fullmatch(
                r'(\d+):(\d+):(\d+\.?\d*)', stream.metadata.get('DURATION', '')
            ):
                duration = int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
            end_time = duration - self._start_time
            if end_time - self._video_end_time > 1.5 * self._frame_interval:
                return end_time
        return None  # MPEG transport and program streams declare no duration

    def _get_frame_time(self, frame: av.VideoFrame) -> float:
        """Return the frame's timestamp, or extrapolate it if it is missing or out of order."""
        timestamp = frame.best_effort_timestamp
        if self._frame_time is None:
            return 0.0 if timestamp is None else self._to_seconds(timestamp)
        if timestamp is None or self._to_seconds(timestamp) < self._frame_time:
            return self._frame_time + self._frame_interval
        return self._to_seconds(timestamp)

    def _count_failed(self, dropped_times: Iterable[float]) -> int:
        """Count the packets without a frame that may have caused a decoding error."""
        return sum(time < self._error_time_limit for time in dropped_times)

    def _to_seconds(self, timestamp: int) -> float:
        return timestamp * self._time_base - self._start_time

    def _get_duration(self, item: av.Packet | av.VideoFrame) -> float:
        return (item.duration or 0) * self._time_base or self._frame_interval


def _pop_until(heap: list[float], limit: float) -> list[float]:
    """Remove and return the values of a heap that are at most `limit`."""
    values = []
    while heap and heap[0] <= limit:
        values.append(heapq.heappop(heap))
    return values


def _has_zeroed_block(data: bytes) -> bool:
    offset = data.find(_ZERO_BLOCK)  # much faster than the regex
    return offset >= 0 and bool(_ZEROS_BEFORE_DATA.search(data, offset))
