import pytest

from plinspect_mm.structures.findings import ImageFindings
from plinspect_mm.visualization.flight_map import project_tracks


def build_image(latitude, longitude, **record):
    position = dict(latitude=latitude, longitude=longitude)
    return ImageFindings(record=dict(camera_position=position, **record))


def test_points_are_meters_east_and_south_across_the_antimeridian():
    images = [build_image(60, 179.999), ImageFindings(record={}), build_image(60.001, -179.999)]
    ((first, second),) = project_tracks(images)
    # 0.001° of latitude is 111.2 m, and at 60° a degree of longitude is half as long.
    assert (first, second) == ((0, 0, 0), pytest.approx((2, 111.2, -111.2)))


def test_tracks_follow_the_capture_order_and_end_at_gaps_and_videos():
    images = [
        build_image(0, 0, capture_time='2026-01-01T10:05'),
        build_image(0, 0.001, capture_time='2026-01-01T10:00'),
        build_image(0, 0.1, capture_time='2026-01-01T11:00'),
        build_image(0, 0.1, video='a.mp4', time=10),
        build_image(0, 0.1, video='a.mp4', time=9),
    ]
    indices = [[index for index, _, _ in track] for track in project_tracks(images)]
    assert indices == [[1, 0], [2], [4, 3]]
