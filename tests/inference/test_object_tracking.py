import numpy as np
import pytest

from plinspect_mm.inference.object_tracking import assign_object_ids


def track_objects(frames, shift=-400, kind='fittings', lost_index=0):
    """Return the object numbers in 1000×500 frames whose ground moves by `shift` between them."""
    records = [
        {'source': f'{index}.jpg', 'width': 1000, 'height': 500, 'lines': [], 'fittings': []}
        | {kind: entries}
        for index, entries in enumerate(frames)
    ]
    steps = np.tile([1 + 0j, shift], (len(frames), 1))
    steps[lost_index] = np.nan
    tracked = assign_object_ids(records, steps, 'v')
    return [[int(entry['object_id'][3:]) for entry in record[kind]] for record in tracked]


def create_boxes(*lefts, width=60, top=100, label='damper'):
    return [
        {'box': [max(x, 0), top, min(x + width, 1000), top + 40], 'label': label} for x in lefts
    ]


def test_row_whose_spacing_equals_the_motion_is_not_taken_for_static():
    assert track_objects([create_boxes(100, 500, 900)] * 3) == [[1, 2, 3], [2, 3, 4], [3, 4, 5]]


def test_object_continues_after_a_miss_but_not_after_a_lost_span():
    frames = [create_boxes(900), [], create_boxes(100)]
    assert track_objects(frames) == [[1], [], [1]]
    assert track_objects(frames, lost_index=1) == [[1], [], [2]]


def test_box_that_the_border_cuts_continues():
    assert track_objects([create_boxes(x, width=400) for x in (950, 550, 150, -250)]) == [[1]] * 4


@pytest.mark.parametrize('factor', [0.7, 1.5, 2])
def test_parallax_does_not_split_objects(factor):
    frames = [
        create_boxes(900 - shift) + create_boxes(850 - shift, top=300)
        for shift in (0, 400 * factor)
    ]
    assert track_objects(frames) == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    'other', [create_boxes(100, label='spacer'), create_boxes(100, top=200), create_boxes(800)]
)
def test_other_class_or_position_is_another_object(other):
    assert track_objects([create_boxes(500), other]) == [[1], [2]]


def test_parallel_wires_keep_their_ids():
    def create_lines(*rows):
        return [{'points': [[0, row], [1000, row + 100]]} for row in rows]

    frames = [create_lines(100, 115), create_lines(155, 300, 140)]
    assert track_objects(frames, kind='lines') == [[1, 2], [2, 3, 1]]
