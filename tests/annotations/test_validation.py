import numpy as np
import pytest

from plinspect_mm.errors import UsageError

CORNERS = [[20, 10], [80, 10], [80, 50], [20, 50]]


def test_invalid_shapes_are_repaired_or_skipped_with_a_notice(workspace):
    workspace.write_labelme('a', ('cable', 'linestrip', [[0, 20], [100, 20], [100, 80]]))
    workspace.write_labelme(
        'b',
        ('Cable', 'polygon', [[-50, 10], [80, 10], [80, 500]]),
        ('cable ', 'polygon', [[0, 0], [40, 40], [40, 0], [0, 40]]),
        ('cable', 'polygon', [[0, 0], [9, 9]]),
        ('cable', 'rectangle', [[5, 5], [5, 9]]),
        ('cable', 'polygon', [[0, 0], [9, float('nan')], [9, 0]]),
    )
    workspace.write_labelme('outside', ('cable', 'line', [[300, 0], [400, 9]]))
    workspace.write_images('unannotated.jpg')
    workspace.write('orphan.json', dict(shapes=[]))
    result = workspace.convert()
    assert workspace.read_boxes() == {
        'a.jpg': [('cable', [0, 17, 103, 63])],
        'b.jpg': [('cable', [0, 10, 80, 90]), ('cable', [0, 0, 40, 40])],
    }
    assert result.photos[0].labels[0].shape.area == pytest.approx(6 * 160, rel=0.01)
    for line in (
        'orphan.json: skipped: its image was not found',
        'unannotated.jpg: skipped',
        'outside.jpg: skipped: an annotation was unusable',
        'b.json: skipped shape 5: a coordinate is not a number',
        "b.jpg: clipped a 'Cable' polygon to the image (b.json)",
        "b.jpg: repaired a 'cable ' polygon",
        "b.jpg: skipped a 'cable' box that has no area",
        'are one class',
    ):
        assert line in str(result)


def test_lost_annotation_does_not_make_a_negative_of_the_selected_class(workspace):
    for stem in 'ab':
        workspace.write_labelme(stem)
    workspace.write_labelme('c', ('nest', 'polygon', CORNERS), ('pole', 'rectangle', [['x', 1]]))
    workspace.write_labelme('negative', ('nest', 'polygon', CORNERS))
    workspace.convert(classes=['Pole'])
    assert set(workspace.read_boxes()) == {'a.jpg', 'b.jpg', 'negative.jpg'}


def test_annotations_over_the_limits_are_refused_by_name(workspace):
    angles = np.linspace(0, 2 * np.pi, 100_001)
    ring = 50 + 40 * np.column_stack([np.cos(angles), np.sin(angles)])
    random_points = np.random.default_rng(0).uniform(0, 100, (20_000, 2))
    for index, points in enumerate((ring, random_points, ring[1:])):
        workspace.write_labelme(index, ('a', 'polygon', CORNERS), ('a', 'polygon', points.tolist()))
    result = workspace.convert()
    assert [len(image.labels) for image in result.photos] == [1, 1, 2]
    assert 'limit of 100,000' in str(result)
    assert 'limit of 200 times' in str(result)

    with (workspace.root / 'large.json').open('wb') as file:
        file.truncate(601 * 10**6)
    with pytest.raises(UsageError, match=r'large\.json is over the limit of 600 MB'):
        workspace.convert()
