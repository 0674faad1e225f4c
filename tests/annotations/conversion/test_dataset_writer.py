import numpy as np
from PIL import Image

from plinspect_mm.utils.image_io import read_image

WIRE = ('cable', 'line', [[0, 160], [400, 160]])


def write_wire_image(workspace, stem, seed, *shapes):
    workspace.write(f'{stem}.png', workspace.generate_pixels(seed, (400, 300)))
    entries = [dict(label=name, shape_type=kind, points=points) for name, kind, points in shapes]
    workspace.write(f'{stem}.json', dict(shapes=entries))


def test_tiles_keep_a_thin_wire_and_drop_empty_tiles_only_in_train(workspace):
    for seed, stem in enumerate(['train/a', 'val/b']):
        write_wire_image(workspace, stem, seed, WIRE)
    result = workspace.convert(tile=(200, 150), empty_tiles=0, line_width=1)
    assert result.tiles == {'train': 2, 'val': 4}
    assert list(workspace.read_boxes('train').values())[:2] == [[('cable', [0, 9.5, 200, 1])]] * 2
    tile = Image.open(workspace.out / 'images/tiles/val/b_x200_y150.png')
    np.testing.assert_array_equal(tile, workspace.generate_pixels(1, (400, 300))[150:, 200:])


def test_tiles_include_the_image_downscaled_to_one_tile(workspace):
    tower = ('tower', 'rectangle', [[40, 20], [360, 280]])
    for seed, stem in enumerate(['train/a', 'val/b']):
        write_wire_image(workspace, stem, seed, tower, ('bolt', 'rectangle', [[0, 0], [12, 12]]))
    assert workspace.convert(tile=(200, 200)).tiles == {'train': 4, 'val': 4}
    assert list(workspace.read_boxes('train').values())[4:] == [[('tower', [20, 10, 160, 130])]]
    expected = workspace.generate_pixels(0, (400, 300)).reshape(150, 2, 200, 2, 3).mean((1, 3))
    view = Image.open(workspace.out / 'images/tiles/train/a_whole.png')
    np.testing.assert_allclose(view, expected, atol=0.5)
    workspace.convert(tile=(400, 400))
    assert len(workspace.read_boxes('train')) == 1


def test_image_with_a_lost_annotation_yields_no_empty_tile(workspace):
    for seed, stem in enumerate(['train/a', 'val/b']):
        write_wire_image(workspace, stem, seed, WIRE, ('cable', 'line', [[0, 'x'], [9, 9]]))
    assert workspace.convert(tile=(200, 150), empty_tiles=1).tiles == {'train': 2, 'val': 2}


def test_deep_image_is_saved_with_8_bits(workspace):
    for seed in range(2):
        workspace.write(f'{seed}.tif', workspace.generate_pixels(seed)[..., 0] * np.uint16(16))
        workspace.write(
            f'{seed}.json', dict(shapes=[dict(label='a', points=[[0, 0], [9, 0], [9, 9]])])
        )
    workspace.convert()
    saved = np.asarray(Image.open(workspace.out / 'images/0.tif'))
    np.testing.assert_array_equal(saved, read_image(workspace.root / '0.tif'))
