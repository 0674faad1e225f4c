import ast

import pytest

from plinspect_mm.annotations.conversion.config_writer import format_config
from plinspect_mm.annotations.conversion.model_selection import choose_models
from plinspect_mm.paths import FITTINGS_CONFIG, WIRE_CONFIG

WIRE = ('cable', 'line', [[0, 10], [199, 30]])
BOX = ('pole', 'rectangle', [[20, 40], [80, 90]])


@pytest.mark.parametrize(
    ('shapes', 'wire_file', 'box_file'),
    [
        ([WIRE, WIRE, BOX], 'config.py', 'config-fittings.py'),
        ([WIRE, BOX, BOX], 'config-wires.py', 'config.py'),
    ],
)
def test_mixed_labels_get_a_config_for_each_kind(workspace, shapes, wire_file, box_file):
    for stem in 'ab':
        workspace.write_labelme(stem, *shapes)
    summary = str(workspace.convert())
    assert {path.name for path in workspace.out.glob('*.py')} == {wire_file, box_file}
    for name, base, class_name in (
        (wire_file, WIRE_CONFIG, 'cable'),
        (box_file, FITTINGS_CONFIG, 'pole'),
    ):
        text = (workspace.out / name).read_text()
        assert f'finetune/{base.name}' in text
        assert f"class_names = ('{class_name}',)" in text
        assert f'plinspect train {workspace.out / name}' in summary


def test_absent_classes_exclude_the_annotated_ones(workspace):
    for stem in 'ab':
        workspace.write_labelme(stem, BOX)
    (model,) = choose_models(workspace.convert().photos, None, ['Pole', "it's {{broken}}"])
    text = format_config(model, None, 'val')
    (keyword,) = [x for x in ast.parse(text).body[2].value.keywords if x.arg == 'absent_classes']
    assert ast.literal_eval(keyword.value) == ("it's {{broken}}",)
    assert '{{broken' not in text
