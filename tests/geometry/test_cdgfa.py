import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from plinspect_mm import fit_wires
from plinspect_mm.structures.power_line import draw_lines

WIDTH, HEIGHT = 1920, 1080


def make_curve(start_xy, end_xy, sag=0.0):
    t = np.linspace(0, 1, 2500)[:, None]
    return (1 - t) * start_xy + t * np.array(end_xy) + 4 * t * (1 - t) * [0, sag]


def draw_curves(curves, thickness=4):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    points = [np.rint(curve_xy[::49] * 16).astype(np.int32) for curve_xy in curves]
    return cv2.polylines(mask, points, False, 1, thickness, shift=4) > 0


def compute_dsc(mask_a, mask_b):
    return 2 * (mask_a & mask_b).sum() / (mask_a.sum() + mask_b.sum())


def matches_curve(line, curve_xy):
    is_on_curve = KDTree(curve_xy).query(line.points_xy)[0].max() < 4
    end_distances = KDTree(line.points_xy[[0, -1]]).query(curve_xy[[0, -1]])[0]
    return is_on_curve and end_distances.max() < 30


SCENES = {
    'vertical': [make_curve((x, 0), (x, 1079)) for x in (300, 900)],
    'horizontal': [make_curve((0, 500), (1919, 500))],
    'diagonal': [make_curve((200, 0), (1279, 1079)), make_curve((1900, 0), (821, 1079))],
    'crossing': [make_curve((0, 200), (1919, 900)), make_curve((0, 800), (1919, 300))],
    'shallow crossing': [make_curve((0, 460), (1919, 540)), make_curve((0, 540), (1919, 460))],
    'converging': [make_curve((x, 1079), (900 + x / 40, 0)) for x in (100, 700, 1200, 1800)],
    'common end point': [make_curve((0, 300), (1700, 500)), make_curve((0, 600), (1700, 500))],
    'sagging': [make_curve((0, y), (1919, y + 60), sag=260) for y in (100, 160)],
    'adjacent': [make_curve((0, y), (1919, y + 700)) for y in (100, 109, 118)],
}


@pytest.mark.parametrize('name', SCENES)
def test_fit_wires_returns_one_line_per_wire(name):
    mask = draw_curves(SCENES[name])
    fit = fit_wires(mask)
    assert len(fit.lines) == len(SCENES[name])
    assert all(any(matches_curve(line, curve) for line in fit.lines) for curve in SCENES[name])
    assert compute_dsc(fit.mask, mask) > 0.99
    assert compute_dsc(draw_lines(fit.lines, (WIDTH, HEIGHT)), mask) > 0.85


@pytest.mark.parametrize('name', SCENES)
def test_fit_wires_bridges_gaps_and_removes_clutter(name):
    gt_mask = draw_curves(SCENES[name])
    noisy_mask = gt_mask.astype(np.uint8)
    for curve_xy in SCENES[name]:
        for center_xy in curve_xy[[400, 800, 1700]].astype(int).tolist():
            cv2.circle(noisy_mask, center_xy, 30, 0, cv2.FILLED)
    rng = np.random.default_rng(0)
    for x, y in rng.integers((WIDTH, HEIGHT), size=(12, 2)).tolist():
        cv2.circle(noisy_mask, (x, y), 12, 1, cv2.FILLED)
        cv2.line(noisy_mask, (y, x // 2), (y + 20, x // 2 + 50), 1, 4)
    fit = fit_wires(noisy_mask)
    assert compute_dsc(noisy_mask > 0, gt_mask) < 0.88
    assert compute_dsc(fit.mask, gt_mask) > 0.95
    assert len(fit.lines) == len(SCENES[name])


@settings(max_examples=40)
@given(st.floats(0, np.pi), st.integers(1, 24))
def test_line_width_is_correct_at_any_angle(angle, width):
    y, x = np.ogrid[-270:270, -480:480]
    mask = np.abs(y * np.cos(angle) - x * np.sin(angle) + 0.25) < width / 2
    (line,) = fit_wires(mask).lines
    assert line.width == pytest.approx(width, abs=0.6)
    assert line.score > 0.9


@given(
    st.integers(1, 60), st.integers(1, 60), st.floats(0, 1), st.sampled_from(['default', 'paper'])
)
def test_random_mask_gives_finite_result_of_same_shape(width, height, density, preset):
    fit = fit_wires(np.random.default_rng(0).random((height, width)) < density, preset)
    assert fit.mask.shape == (height, width)
    assert all(np.isfinite(line.points_xy).all() and line.width > 0 for line in fit.lines)


@pytest.mark.parametrize('preset', ['default', 'paper'])
def test_empty_mask_has_no_lines(preset):
    fit = fit_wires(np.zeros((HEIGHT, WIDTH), np.uint8), preset)
    assert fit.lines == []
    assert not fit.mask.any()


def test_single_pixel_holes_do_not_split_wires():
    is_kept = np.random.default_rng(0).random((HEIGHT, WIDTH)) > 0.02
    assert len(fit_wires(draw_curves(SCENES['crossing'], 10) & is_kept).lines) == 2


def test_line_score_is_mean_probability_on_center_line():
    scores = np.zeros((500, 1000), np.float32)
    scores[100:104], scores[300:304] = 0.6, 0.9
    scores[300:304, 480:520] = 0.4
    assert [line.score for line in fit_wires(scores).lines] == pytest.approx([0.88, 0.6], abs=0.002)
    filtered = fit_wires(scores, min_score=0.7)
    assert len(filtered.lines) == 1
    assert np.flatnonzero(filtered.mask.any(1)).tolist() == [300, 301, 302, 303]


def test_paper_preset_keeps_only_large_parallel_components():
    mask = np.zeros((1000, 1000), bool)
    mask[:, 498:503] = True  # the largest component
    mask[:400, 398:403] = mask[600:, 398:403] = True  # a wire with a gap, at offset -100
    mask[100:900, 598:603] = True  # at offset +100
    mask[:99, 700:705] = True  # 495 px, below min_area
    mask[:, 800:802] = True  # removed by the opening
    mask[500:505, :300] = True  # perpendicular
    fit = fit_wires(mask, 'paper')
    lines = sorted(fit.lines, key=lambda line: line.points_xy[0, 0])
    expected = [[[400, 0], [400, 999]], [[500, 0], [500, 999]], [[600, 100], [600, 899]]]
    np.testing.assert_allclose([line.points_xy for line in lines], expected, atol=0.01)
    assert [line.width for line in lines] == pytest.approx([5, 5, 5])
    assert fit.mask.sum() == 5 * (1000 + 1000 + 800)


def test_fit_wires_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="default, paper, got 'papr'"):
        fit_wires(np.zeros((4, 4)), 'papr')
    with pytest.raises(ValueError, match=r'shape .* got \(4, 4, 3\)'):
        fit_wires(np.zeros((4, 4, 3)))


@pytest.mark.parametrize('preset', ['default', 'paper'])
def test_presets_keep_wires_that_reach_no_border(preset):
    bordered_mask = np.pad(draw_curves(SCENES['vertical'])[150:-150, 150:-150], 150)
    assert len(fit_wires(bordered_mask, preset).lines) == 2


def test_default_preset_keeps_isolated_jumper():
    mask = draw_curves([make_curve((800, 500), (1050, 500), sag=50)])
    assert compute_dsc(fit_wires(mask).mask, mask) > 0.95


def test_extent_filters_apply_when_enabled():
    def count_lines(*curves, **overrides):
        fit = fit_wires(draw_curves(curves), **overrides)
        assert fit.mask.any() == bool(fit.lines)
        return len(fit.lines)

    # Both are about 400 px long, which is 800 px at 4K.
    inner, outer = make_curve((800, 500), (1200, 600)), make_curve((0, 700), (400, 750))
    assert count_lines(inner, outer) == 2
    assert count_lines(inner, outer, min_inner_length=900) == 1
    assert count_lines(inner, outer, min_longest=900) == 0
    assert count_lines(inner, outer, min_longest=700) == 2
    assert (count_lines(inner, min_longest=700), count_lines(inner, min_longest=350)) == (0, 1)
    assert count_lines(inner, make_curve((0, 250), (250, 0)), min_longest=4000) == 2


@pytest.mark.parametrize('name', ['crossing', 'sagging'])
def test_fit_on_reduced_scores_matches_the_fit_on_enlarged_scores(name):
    full_size = draw_curves(SCENES[name], thickness=5).astype(np.float32)
    full_size[:, 1000:1060] = 0  # a gap to bridge
    full_size[20:26, 20:70] = 1  # a fragment to drop
    scores = cv2.resize(full_size, (WIDTH // 2, HEIGHT // 2), interpolation=cv2.INTER_AREA)
    fit = fit_wires(scores, threshold=0.4, output_wh=(WIDTH, HEIGHT))
    expected = fit_wires(cv2.resize(scores, (WIDTH, HEIGHT)), threshold=0.4)
    assert compute_dsc(fit.mask, expected.mask) > 0.98
    assert not fit.mask[15:30, 15:75].any()
    assert len(fit.lines) == len(SCENES[name])
    assert all(any(matches_curve(line, curve) for line in fit.lines) for curve in SCENES[name])
    widths = [np.mean([line.width for line in result.lines]) for result in (fit, expected)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_reduced_fit_maps_pixel_centers_to_the_output():
    scores = np.zeros((100, 300), np.float32)
    scores[10:14] = 1
    fit = fit_wires(scores, output_wh=(900, 300))
    assert fit.lines[0].points_xy[:, 1] == pytest.approx(35.5)
    assert np.flatnonzero(fit.mask[:, 450]).tolist() == list(range(30, 42))
