"""The report page in a real browser: from file://, and on the review server."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from plinspect_mm.inference import FindingsIndex
from plinspect_mm.server import ReviewServer
from plinspect_mm.structures.findings import Finding, ImageFindings
from plinspect_mm.visualization import encode_report_page
from plinspect_mm.visualization.page_data import build_page_data

BROWSER = next(filter(None, map(shutil.which, ('chromium', 'google-chrome'))), None)
MARKUP_NAME = '</script><img src=x onerror="document.title=1"> $data #%'
TABLE_NAMES = ('findings.csv', 'findings.geojson', 'camera-positions.geojson')
TIMEOUT_MS = 60_000

pytestmark = pytest.mark.skipif(not BROWSER, reason='requires chromium or google-chrome on PATH')
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope='module')
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a URL in a new tab. A script error fails the test."""
    errors = []
    with browser.new_context(viewport=dict(width=1000, height=600)) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on('weberror', lambda error: errors.append(error.error))

        def open_url(url):
            (page := context.new_page()).goto(url)
            return page

        yield open_url
    assert not errors


@pytest.fixture
def server(inspected_flight):
    with ReviewServer(inspected_flight) as server:
        yield server


def get_texts(page, selector):
    return [' '.join(text.split()) for text in page.locator(selector).all_text_contents()]


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_until_saved(page, description):
    expect(page.locator('#save-status')).to_contain_text(description)


def read_findings(directory, name):
    images = FindingsIndex(directory).images.values()
    (image,) = (image for image in images if image.record['image'] == name)
    return [(finding.label, finding.state, finding.note) for finding in image.findings]


def test_offline_page_leads_with_defects(inspected_flight, open_page):
    page = open_page((inspected_flight / 'report.html').as_uri())
    assert get_texts(page, '#totals .number') == ['2', '4', '1', '5']
    assert get_texts(page, '#defect-list .number') == ['0.90', '0.70']
    expect(page.locator('#defect-list img').first).to_have_js_property('naturalWidth', 192)
    assert get_texts(page, '#image-groups :is(h3, .caption > .truncated, .badge)') == [
        *('Position 2 2 images', 'd.jpg', 'Defect', 'c.jpg', 'No defect seen'),
        *('Position 1 2 images', 'a.jpg', 'No defect seen', 'b.jpg', 'No insulator seen'),
    ]
    assert get_texts(page, '#queue-list .truncated')[0] == 'c.jpg'
    assert get_texts(page, '#failures li')[0].startswith('empty.jpg: ')
    assert 'Minimum score: insulator 0.3, broken 0.4, damper 0.3' in get_texts(page, '#models dd')
    assert re.fullmatch(r'Inspected \d{4}-\d\d-\d\d ·', get_texts(page, '#subtitle')[0])

    page.locator('#map').scroll_into_view_if_needed()
    defect, unknown = (
        page.locator(f'#map .{name}').bounding_box() for name in ('defect', 'unknown')
    )
    assert defect['y'] < unknown['y'] - 100
    page.mouse.click(unknown['x'] + 3, unknown['y'] + 3)
    assert get_texts(page, '#image-groups .caption > .truncated') == ['a.jpg', 'b.jpg']

    page.click('#image-groups a')
    expect(page.locator('#stage img')).to_have_js_property('naturalWidth', 400)
    expect(page.get_by_role('link', name='Open the overlay')).to_have_attribute(
        'href', 'overlays/a.jpg'
    )
    expect(page.get_by_role('button', name='Accept')).to_be_hidden()


def test_page_filters_5000_images_and_shows_names_as_text(tmp_path, open_page):
    images = []
    for index in range(5000):
        label, is_frame = MARKUP_NAME if index % 2 else 'bolt', index < 6
        record = dict(id=str(index), image=f'{label}.jpg', source='s', overlay=f'#{index}.jpg')
        record |= dict(width=9, height=9) | (dict(video='v', time=index) if is_frame else {})
        finding = Finding(
            id='0',
            kind='fitting',
            label=label,
            score=index / 5000,
            box=[1, 2, 3, 4],
            is_defect=is_frame and label == 'bolt',
            object_id=label if is_frame else str(index),
        )
        images.append(ImageFindings(record=record, findings=(finding,)))
    images[4621].record['inspected'] = {'fittings': ''}
    data = build_page_data(images, [], {name: name for name in TABLE_NAMES})
    (path := tmp_path / 'report.html').write_bytes(encode_report_page(data))
    page = open_page(path.as_uri())
    assert get_texts(page, '#images output') == ['1–60 of 5,000']
    assert get_texts(page, '#defect-list .muted') == ['bolt.jpg at 4.0 s', '3 frames']
    assert get_texts(page, '#totals .number')[-1] == '4,996'
    page.select_option('[name=label]', MARKUP_NAME)
    page.fill('[name=score]', '0.9')
    page.click('#images [data-step="1"]')
    assert get_texts(page, '#images output') == ['61–120 of 250']
    card = page.locator('#image-groups a').first
    assert card.get_attribute('href') == '%234621.jpg'
    assert card.inner_text().startswith(f'{MARKUP_NAME}.jpg')
    assert card.inner_text().endswith('lines not inspected')
    assert (page.title(), page.locator('#image-groups img').count()) == ('Inspection report', 60)


def test_review_by_keyboard_alone(inspected_flight, server, open_page):
    page = open_page(server.url)
    first_card = page.locator('#defect-list a').first
    for _ in range(20):
        if not first_card.evaluate('card => card === document.activeElement'):
            page.keyboard.press('Tab')
    press_keys(page, 'Enter', 'a', 'n')
    page.keyboard.type('r <b>')
    press_keys(page, 'Enter', 'ArrowRight', 'r', 'ArrowDown', 'c', 'd', 'Enter')
    wait_until_saved(page, 'insulator relabeled as damper')
    assert read_findings(inspected_flight, 'd.jpg') == [
        ('damper', 'accepted', ''),
        ('broken', 'accepted', 'r <b>'),
        ('broken', 'rejected', ''),
    ]
    press_keys(page, 'Control+z', 'v')
    wait_until_saved(page, 'image reviewed')
    assert read_findings(inspected_flight, 'd.jpg')[0] == ('insulator', 'accepted', '')

    press_keys(page, '0')
    fitted = page.locator('#stage img').bounding_box()
    press_keys(page, '+', 'Shift+ArrowRight', 'm')
    zoomed = page.locator('#stage img').bounding_box()
    assert zoomed['width'] == pytest.approx(1.5 * fitted['width'], abs=1)
    assert zoomed['x'] == pytest.approx(fitted['x'] - fitted['width'] / 4 - 80, abs=1)
    expect(page.locator('#marks')).to_be_hidden()

    press_keys(page, 'Escape')
    expect(page.locator('#defect-list .badge')).to_have_text(['Accepted'])
    expect(first_card).to_be_focused()


def test_review_by_mouse_in_two_tabs(inspected_flight, server, open_page):
    other_page, page = open_page(server.url), open_page(server.url)
    for tab in (other_page, page):
        tab.click('#image-groups a')
    image = page.locator('#stage img').bounding_box()
    scale = image['width'] / 400
    # The center of the second defect, which stays under the pointer while the wheel zooms.
    page.mouse.move(image['x'] + 260 * scale, image['y'] + 180 * scale)
    page.mouse.wheel(0, -400)
    expect(page.locator('#stage img')).to_have_css('transform', re.compile(r'matrix\([3-9]'))
    page.mouse.down()
    page.mouse.up()
    page.get_by_role('button', name='Reject').click()
    wait_until_saved(page, 'broken rejected')

    other_page.click('#finding-list li:nth-child(2)')
    other_page.fill('#finding-note', 'shadow')
    other_page.once('dialog', lambda dialog: dialog.accept('bird nest'))
    other_page.click('#finding-list li:nth-child(3)')
    other_page.select_option('#finding-label', label='New class…')
    for tab in (other_page, page):
        expect(tab.locator('#finding-list .rejected .detail')).to_have_text('shadow')
        expect(tab.locator('#finding-list .accepted .label')).to_have_text('bird nest')
    assert read_findings(inspected_flight, 'd.jpg') == [
        ('bird nest', 'accepted', ''),
        ('broken', 'unreviewed', ''),
        ('broken', 'rejected', 'shadow'),
    ]


def test_missing_original_and_unsaved_decision_are_reported(inspected_flight, server, open_page):
    (inspected_flight.parent / 'in/d.jpg').unlink()
    page = open_page(server.url)
    page.click('#defect-list a')
    expect(page.locator('#stage-notice')).to_contain_text('not available (../in/d.jpg: ')
    expect(page.locator('#stage img')).to_have_js_property('naturalWidth', 400)
    page.route('**/findings/*', lambda route: route.abort())
    press_keys(page, 'r')
    expect(page.locator('#viewer .alert')).to_contain_text('Not saved: broken rejected')
    expect(page.locator('#finding-list .rejected')).to_have_count(0)
    page.unroute('**/findings/*')
    press_keys(page, 'r')
    expect(page.locator('#viewer .alert')).to_be_empty()
    (line,) = (inspected_flight / 'decisions.jsonl').read_bytes().splitlines()
    assert json.loads(line)['state'] == 'rejected'
