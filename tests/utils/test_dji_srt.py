import pytest

from plinspect_mm.utils.dji_srt import read_frame_details

LAYOUTS = {
    'Mavic 3, Mini 4 Pro': (
        '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2024-03-02 09:08:07.600\n[iso: 100] '
        '[latitude: -33.5] [longitude: 70.25] [rel_alt: 6.0 abs_alt: 412.5] </font>',
        412.5,
    ),
    'Mavic 2, Air 2S': (
        '<font size="36">SrtCnt : 1, DiffTime : 33ms\n2024-03-02 09:08:07,600,511\n[fnum : 280] '
        '[latitude : -33.5] [longtitude : 70.25] [altitude: 51.5] </font>',
        51.5,
    ),
    'Mavic Pro, Phantom 4': (
        'HOME(70.1,-33.1) 2024.03.02 09:08:07\nGPS(70.25,-33.5,16) BAROMETER:1.9\nISO:100',
        1.9,
    ),
    'Matrice 300': ('2024.3.2 09:08:07\nGPS(-33.5,70.25,0.0M) BAROMETER:88.3M', 88.3),
    'Phantom 4 RTK, Mini 2': (
        'F/5.6, SS 400, ISO 100, EV 0, GPS (70.25, -33.5, 15), HOME (70.1, -33.1, -57.9m), '
        'D 698.70m, H 85.80m, H.S 0.00m/s, F.PRY (2.7°, -7.0°, 110.1°)',
        85.8,
    ),
    'RTK fix': ('F/5.6, RTK (70.25, -33.5, 15), HOME (70.1, -33.1, 3m), D 6.7m, H 8.5m', 8.5),
    'Avata 2': ('GPS(-33.5,70.25,69.8) BAROMETER(91.2)', 91.2),
}


def write_cues(path, texts, encoding='utf-8', newline='\n'):
    cues = (f'{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{x}\n\n' for n, x in enumerate(texts))
    path.write_text(''.join(cues), encoding, newline=newline)
    return path


@pytest.mark.parametrize('model', LAYOUTS)
@pytest.mark.parametrize(('encoding', 'newline'), [('utf-8-sig', '\r\n'), ('latin-1', '\n')])
def test_layouts_give_the_same_position(tmp_path, model, encoding, newline):
    text, altitude = LAYOUTS[model]
    (details,) = read_frame_details(write_cues(tmp_path / 'a.SRT', [text], encoding, newline), [0])
    assert details['camera_position'] == dict(latitude=-33.5, longitude=70.25, altitude=altitude)
    assert details.get('capture_time') == ('2024-03-02T09:08:07' if '2024' in text else None)


@pytest.mark.parametrize('text', ['GPS(39.9,116.4,16)', 'GPS(116.4,39.9,0.0M)'])
def test_value_beyond_90_degrees_is_the_longitude(tmp_path, text):
    (details,) = read_frame_details(write_cues(tmp_path / 'a.SRT', [text]), [0])
    assert details['camera_position'] == dict(latitude=39.9, longitude=116.4)


def test_frame_takes_its_cue_or_a_fix_within_two_seconds(tmp_path):
    texts = [
        'GPS (n/a, n/a, 0)',
        'GPS (0.0, 0.0, 0)',
        'GPS (0, 0, 0)',
        'GPS (9, 3, 7)',
        'GPS (9, 4, 7)',
    ]
    details = read_frame_details(write_cues(tmp_path / 'a.SRT', texts), [0.5, 1.5, 3.9, 4, 7])
    latitudes = [item.get('camera_position', {}).get('latitude') for item in details]
    assert latitudes == [None, 3, 3, 4, None]
