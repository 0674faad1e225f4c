import json
import os
import re
import struct
import zlib
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import skimage.data

import plinspect_mm
from plinspect_mm.cli import main
from plinspect_mm.inference import FindingsIndex, motion
from plinspect_mm.inference.atomic_directory import AtomicDirectory
from plinspect_mm.inference.video import save_video_frames
from plinspect_mm.inference.video_reader import VideoReader

pytestmark = pytest.mark.filterwarnings('ignore:.*did not use these options')

WIDTH, HEIGHT, FRAME_RATE = 160, 96, 10
SCENE = skimage.data.coffee()
FORMATS = [
    ('libx264', '.mp4'),
    ('libx265', '.mov'),
    ('libx264', '.mkv'),
    ('libvpx-vp9', '.webm'),
    ('libx264', '.mts'),
    ('mjpeg', '.avi'),
]


def crop_scene(lefts):
    return [SCENE[150 : 150 + HEIGHT, left : left + WIDTH] for left in lefts]


def write_video(path, images, codec='mpeg4', timestamps=None, audio_seconds=0, **options):
    """Encode BGR images with one keyframe per second. `timestamps` are in frame intervals."""
    options |= {'g': str(FRAME_RATE), 'cpu-used': '8', 'x265-params': 'log-level=none:pools=none'}
    muxer_options = {'movflags': 'faststart'} if path.suffix in ('.mp4', '.mov') else {}
    with av.open(path, 'w', container_options=muxer_options) as container:
        stream = container.add_stream(codec, FRAME_RATE, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = WIDTH, HEIGHT, 300_000
        encoder.pix_fmt = 'yuvj420p' if codec == 'mjpeg' else 'yuv420p'
        if audio_seconds:
            audio_codec = 'libopus' if path.suffix == '.webm' else 'mp2'
            audio_stream = container.add_stream(audio_codec, 48000, layout='mono')
            samples = np.zeros((1, 48000 * audio_seconds), np.int16)
            audio = av.AudioFrame.from_ndarray(samples, 's16', 'mono')
            audio.sample_rate, audio.pts = 48000, 0
            container.mux(audio_stream.encode(audio) + audio_stream.encode())
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), 'bgr24')
            frame.pts = timestamps[index] if timestamps else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_pan(path, codec, **options):
    """Write 4 s of a pan at 5% of the width per frame."""
    return write_video(path, crop_scene(range(0, 320, 8)), codec, **options)


def find_packet_range(path, time):
    """Return the byte offset and size of the packet that is displayed at `time`."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        packets = (packet for packet in container.demux(stream) if packet.size)
        packet = min(packets, key=lambda p: abs((p.pts - stream.start_time) * p.time_base - time))
        return packet.pos, packet.size


def save_frames(path, overlap=0.6):
    return save_video_frames(path, lambda name, data: None, overlap)


def get_indices(saved):
    return [int(Path(frame.relative_path).stem) for frame in saved.frames]


def parse_times(message):
    return [float(time) for time in re.findall(r'([\d.]+) s', message)]


@pytest.mark.parametrize('overlap', [0.3, 0.6, 0.8])
@pytest.mark.parametrize(
    'speeds',
    [5 + 4.5 * np.sin(np.arange(80) / 6), 8 * (np.arange(80) // 13 % 2)],
    ids=['varying', 'stop and go'],
)
def test_selected_frames_have_requested_overlap(tmp_path, overlap, speeds):
    lefts = np.cumsum(speeds).astype(int)
    video = write_video(tmp_path / 'a.mp4', crop_scene(lefts))
    selected_lefts = lefts[get_indices(save_frames(video, overlap))]
    overlaps = [1 - (second - first) / WIDTH for first, second in pairwise(selected_lefts)]
    assert overlaps == pytest.approx([overlap] * len(overlaps), abs=0.05)
    assert lefts[-1] - selected_lefts[-1] <= (1.05 - overlap) * WIDTH


def test_zoom_selects_frames_by_area_ratio(tmp_path):
    center_xy = np.array([300, 200])
    images = []
    for scale in 0.7 * 1.01 ** np.arange(60):
        shift_xy = np.divide((WIDTH, HEIGHT), 2) - scale * center_xy
        matrix = np.column_stack([scale * np.eye(2), shift_xy])
        images.append(cv2.warpAffine(SCENE, matrix, (WIDTH, HEIGHT)))
    indices = get_indices(save_frames(write_video(tmp_path / 'a.mp4', images)))
    assert np.diff(indices) == pytest.approx([25.7, 25.7], abs=2)  # 1.01 ** (-2 * 25.7) = 0.6


def test_slow_pan_is_measured_on_few_frames(tmp_path, monkeypatch):
    calls, measure_motion = [], motion._measure_motion
    monkeypatch.setattr(
        motion, '_measure_motion', lambda *images: calls.append(1) or measure_motion(*images)
    )
    video = write_video(tmp_path / 'a.mp4', crop_scene(range(140)))
    assert get_indices(save_frames(video)) == pytest.approx([0, 64, 128], abs=1)
    assert len(calls) < 140 / 5


def test_hovering_selects_one_frame(tmp_path):
    lefts = np.random.default_rng(0).integers(100, 106, 60)
    assert get_indices(save_frames(write_video(tmp_path / 'a.mp4', crop_scene(lefts)))) == [0]


def test_featureless_video_is_sampled_by_time_with_notice(tmp_path, capsys):
    fog = np.random.default_rng(0).integers(170, 190, (25, HEIGHT, WIDTH, 3), np.uint8)
    assert get_indices(save_frames(write_video(tmp_path / 'a.avi', fog, 'mjpeg'))) == [0, 10, 20]
    assert 'selected 2 frames by time' in capsys.readouterr().err


def test_rotation_metadata_is_applied(tmp_path):
    video = write_video(tmp_path / 'a.mp4', crop_scene([0, 0]))
    data = bytearray(video.read_bytes())
    struct.pack_into('>5i', data, data.index(b'tkhd') + 44, 0, 1 << 16, 0, -1 << 16, 0)
    video.write_bytes(data)
    expected = np.rot90(crop_scene([0])[0], -1)
    frame, _ = VideoReader(video)
    assert np.abs(frame.to_bgr().astype(int) - expected).mean() < 8


def test_unsupported_colorspace_tag_is_ignored(tmp_path):
    video = write_pan(tmp_path / 'a.mp4', 'libx264', colorspace='bt2020c')
    assert get_indices(save_frames(video)) == [0, 8, 16, 24, 32]


@pytest.mark.parametrize('stem', ['航拍', os.fsdecode(b'\xba\xbd\xc5\xc4'), 'rtp:50%d'])
def test_frame_paths_use_stem_checksum_and_index(tmp_path, stem):
    video = write_pan(tmp_path / 'a.mp4', 'mpeg4').rename(tmp_path / f'{stem}.mp4')
    checksum = zlib.crc32(video.read_bytes(), video.stat().st_size)
    frame = save_frames(video).frames[1]
    assert (frame.relative_path, frame.time) == (f'frames/{stem}-{checksum:08x}/000008.jpg', 0.8)


@pytest.mark.parametrize(('codec', 'suffix'), FORMATS)
def test_variable_frame_rate_and_longer_audio_are_not_errors(tmp_path, codec, suffix):
    timestamps = [index + index // 7 + 15 * (index > 15) for index in range(40)]
    video = write_pan(tmp_path / f'a{suffix}', codec, timestamps=timestamps, audio_seconds=9)
    reader = VideoReader(video)
    times = [frame.time for frame in reader]
    assert times == pytest.approx(np.divide(timestamps, FRAME_RATE), abs=0.002)
    assert reader.error is None


@pytest.mark.parametrize('codec', ['libx264', 'libx265'])
def test_video_trimmed_by_edit_list_is_not_an_error(tmp_path, codec):
    original, trimmed = write_pan(tmp_path / 'a.mp4', codec), tmp_path / 'b.mp4'
    with av.open(original) as source, av.open(trimmed, 'w') as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:  # packets with negative timestamps become the hidden pre-roll
                offset = round(1.5 / packet.time_base)
                packet.pts, packet.dts = packet.pts - offset, packet.dts - offset
                packet.stream = stream
                target.mux(packet)
    reader = VideoReader(trimmed)
    assert [frame.time for frame in reader] == pytest.approx(np.arange(25) / FRAME_RATE)
    assert reader.error is None


@pytest.mark.parametrize(('codec', 'suffix'), FORMATS)
def test_damaged_middle_names_lost_span_and_keeps_other_frames(tmp_path, codec, suffix):
    video = write_pan(tmp_path / f'a{suffix}', codec)
    start, stop = find_packet_range(video, 1.0)[0] - 16, find_packet_range(video, 2.0)[0] - 16
    data = bytearray(video.read_bytes())
    data[start + 100 : stop - 100] = bytes(stop - start - 200)
    video.write_bytes(data)
    saved = save_frames(video)
    start_time, end_time = parse_times(saved.error)
    assert 0.6 <= start_time <= 1.1
    assert 1.6 <= end_time <= 3.0
    times = [frame.time for frame in saved.frames]
    assert {0, end_time} <= set(times)
    assert not any(start_time <= time < end_time for time in times)


@pytest.mark.parametrize('codec', ['libx264', 'libx265'])
def test_zeros_inside_one_packet_are_detected(tmp_path, codec):
    video = write_pan(tmp_path / 'a.mp4', codec)
    offset, size = find_packet_range(video, 0)
    data = bytearray(video.read_bytes())
    data[offset + size - 200 : offset + size - 100] = bytes(100)
    video.write_bytes(data)
    assert parse_times(save_frames(video).error) == [0, 1]


@pytest.mark.parametrize(('codec', 'suffix'), [item for item in FORMATS if item[1] != '.mts'])
def test_truncated_video_names_lost_span(tmp_path, codec, suffix):
    video = write_pan(tmp_path / f'a{suffix}', codec)
    video.write_bytes(video.read_bytes()[: find_packet_range(video, 2.0)[0]])
    start_time, end_time = parse_times(save_frames(video).error)
    assert 1.6 <= start_time <= 2.1
    assert end_time == 4


def test_commands_report_damaged_video_and_keep_its_frames(tmp_path):
    video = write_pan(tmp_path / 'a.avi', 'mjpeg')
    video.write_bytes(video.read_bytes()[: find_packet_range(video, 2.0)[0]])
    *records, failure = plinspect_mm.run(tmp_path, tmp_path / 'out', only='fittings').records
    assert [record['time'] for record in records] == [0, 0.8, 1.6]
    assert (records[1]['image'], records[1]['video']) == ('a.avi/000008.jpg', '../a.avi')
    assert 'lost 2.00 s to the end' in failure['error']

    video.write_bytes(b'no video')
    assert main(['frames', str(video), '--out', str(tmp_path / 'out')]) == 1


SQUARE_LEFTS = 100, 230, 300  # in the scene


def write_flight(path):
    """Write a pan over three green squares, which `detect_squares` finds."""
    scene = SCENE[150 : 150 + HEIGHT].copy()
    for left in SQUARE_LEFTS:
        scene[40:56, left : left + 16] = 0, 255, 0
    return write_video(path, [scene[:, left : left + WIDTH] for left in range(0, 320, 8)])


def detect_squares(image):
    _, _, rows, _ = cv2.connectedComponentsWithStats(cv2.inRange(image, (0, 200, 0), (60, 255, 60)))
    return [
        ((x, y, x + w, y + h), 'broken', 0.9) for x, y, w, h, area in rows[1:].tolist() if area > 30
    ]


@pytest.mark.parametrize('matrix', [None, (0, 1, 0, -1, 0), (-1, 0, 0, 0, -1), (0, -1, 0, 1, 0)])
def test_each_fitting_is_one_object_at_any_rotation(tmp_path, run_with_boxes, matrix):
    video = write_flight(tmp_path / 'a.mp4')
    if matrix:
        data = bytearray(video.read_bytes())
        struct.pack_into('>5i', data, data.index(b'tkhd') + 44, *(value << 16 for value in matrix))
        video.write_bytes(data)
    summary = run_with_boxes(video, tmp_path / 'out', detect_squares)
    numbers = [sorted(x['object_id'][-1] for x in record['fittings']) for record in summary.records]
    assert numbers == [['1'], ['1'], ['2'], ['2', '3'], ['3']]
    assert '3 fittings in' in str(summary)
    assert 'Defects: 3 broken' in str(summary)


def test_decision_covers_all_frames_and_outlives_the_model(tmp_path, run_with_boxes, read_rows):
    video, out = write_flight(tmp_path / 'a.mp4'), tmp_path / 'out'
    run_with_boxes(video, out, detect_squares)
    index = FindingsIndex(out)
    image = next(iter(index.images.values()))
    assert (
        len(index.decide_finding(image.id, image.findings[0].id, state='accepted').image_ids) == 2
    )
    for detections in (lambda image: [x for x in detect_squares(image) if x[0][0] > 50], []):
        run_with_boxes(video, out, detections)
        first, second, *_ = read_rows(out, 'review_state', 'object_id')
        assert (first[0], first) == ('accepted', second)


def test_frames_of_another_overlap_join_the_same_objects(tmp_path, run_with_boxes, read_rows):
    video, out = write_flight(tmp_path / 'a.mp4'), tmp_path / 'out'
    for overlap in (0.6, 0.75):
        run_with_boxes(video, out, detect_squares, overlap=overlap)
    object_ids = read_rows(out, 'object_id')
    assert (len(object_ids) > 10, len(set(object_ids))) == (True, 3)


def test_subtitles_locate_frames_without_new_inference(tmp_path, run_with_boxes, inspections):
    video, out = write_flight(tmp_path / 'a.mp4'), tmp_path / 'out'
    run_with_boxes(video, out, detect_squares)
    inspections.clear()
    (tmp_path / 'a.SRT').write_text(
        ''.join(
            f'{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n2026-05-01 10:00:0{n}.000\n'
            f'[latitude: 48.{n}] [longitude: 11.5]\n\n'
            for n in range(4)
        )
    )
    run_with_boxes(video, out, detect_squares)
    features = json.loads((out / 'findings.geojson').read_bytes())['features']
    assert [(x['geometry']['coordinates'], x['properties']['capture_time']) for x in features] == [
        ([11.5, 48.0], '2026-05-01T10:00:00'),
        ([11.5, 48.1], '2026-05-01T10:00:01'),
        ([11.5, 48.2], '2026-05-01T10:00:02'),
    ]
    assert inspections == []


def test_claimed_video_is_left_to_its_process(tmp_path, monkeypatch):
    def save_and_release(path, *arguments):
        decoded_names.append(path.name)
        claims.close()
        return save_video_frames(path, *arguments)

    decoded_names, claims = [], ExitStack()
    videos = [write_video(tmp_path / f'{n}.mp4', crop_scene([n, n])) for n in range(2)]
    monkeypatch.setattr('plinspect_mm.inference.video.save_video_frames', save_and_release)
    claims.enter_context(AtomicDirectory(out := tmp_path / 'out').claim_key('video ../0.mp4'))
    sources = plinspect_mm.frames(videos, out).sources
    assert decoded_names == ['1.mp4', '0.mp4']
    assert plinspect_mm.frames(videos, out).sources == sources
    assert len(decoded_names) == 2
    sources[0].path.unlink()
    plinspect_mm.frames(videos, out)
    assert (decoded_names[2:], sources[0].path.exists()) == (['0.mp4'], True)


def test_saved_video_has_the_overlays_and_is_no_input(tmp_path, run_with_boxes, write_wire):
    write_flight(tmp_path / 'a.mp4')
    write_wire(tmp_path / 'still.png', 10)
    summary = run_with_boxes(tmp_path, out := tmp_path / 'out', detect_squares, save_video=True)
    video_path, stills_path = summary.videos
    images = [frame.to_bgr() for frame in VideoReader(video_path)]
    for image, record in zip(images, summary.records[:-1], strict=True):
        assert cv2.absdiff(image, cv2.imread(out / record['overlay'])).mean() < 10
    assert [frame.size_wh for frame in VideoReader(stills_path)] == [(300, 100)]

    video_path.write_bytes(b'edited')
    summary = run_with_boxes(tmp_path, out, [], save_video=True)
    assert (len(summary.records), video_path.read_bytes()) == (6, b'edited')
    assert summary.videos == [out / 'videos-new' / video_path.name, stills_path]
