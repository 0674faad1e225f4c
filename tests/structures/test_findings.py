import numpy as np
import pytest

from plinspect_mm.errors import UsageError
from plinspect_mm.structures import Finding, ImageFindings
from plinspect_mm.structures.class_names import parse_defect_classes


@pytest.mark.parametrize('degrees', [0, 30, 90, 200])
def test_length_and_sag_do_not_depend_on_the_direction(degrees):
    points = np.array([0, 40 + 30j, 80]) * np.exp(1j * np.radians(degrees))
    line = Finding.from_entry({'points': [[z.real, z.imag] for z in points], 'score': 1})
    assert (line.length, line.sag_fraction) == pytest.approx((100, 30 / 80))


@pytest.mark.parametrize(
    ('states', 'record', 'expected'),
    [
        ({'broken': 'unreviewed'}, {}, 'defects'),
        ({'broken': 'rejected', 'Glass insulator': 'unreviewed'}, {}, 'no defect seen'),
        ({'insulator': 'rejected', 'damper': 'accepted'}, {}, 'no insulator seen'),
        ({}, {'inspected': {'lines': ''}}, 'not inspected'),
        (
            {'insulator': 'unreviewed'},
            {'models': {'fittings': {'classes': ['insulator'], 'defect_classes': ['broken']}}},
            'not inspected',
        ),
    ],
)
def test_image_is_sound_only_if_an_insulator_was_checked(states, record, expected):
    findings = [
        Finding(kind='fitting', label=label, box=[], state=state, is_defect=label == 'broken')
        for label, state in states.items()
    ]
    assert ImageFindings(record=record, findings=findings).condition == expected


def test_defect_classes_may_be_one_name_or_none():
    assert (parse_defect_classes('rust'), parse_defect_classes([])) == (('rust',), ())
    with pytest.raises(UsageError, match='defect_classes'):
        parse_defect_classes([1])
