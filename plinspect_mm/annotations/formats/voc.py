"""Read Pascal VOC files: one XML file of boxes per image."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from plinspect_mm.annotations import shapes
from plinspect_mm.annotations.annotated_image import AnnotatedImage, Annotation
from plinspect_mm.annotations.diagnostics import AnnotationError, Diagnostics
from plinspect_mm.annotations.formats.image_sets import apply_image_sets
from plinspect_mm.annotations.index import AnnotationIndex, require_image
from plinspect_mm.annotations.parsing import parse_flag, parse_number, parse_size, read_bytes

_DECLARED_ENCODING = re.compile(rb'<\?xml[^>]*?encoding\s*=\s*["\']([\w.-]+)')


def find_files(index: AnnotationIndex) -> list[Path]:
    return index.select_files('.xml')


def has_objects(path: Path) -> bool:
    """Return whether the file has an `object` element, or is invalid and so may have one."""
    try:
        return _read_xml(path).find('.//object') is not None
    except AnnotationError:
        return True


def read_images(index: AnnotationIndex, diagnostics: Diagnostics) -> list[AnnotatedImage]:
    images = []
    for path in find_files(index):
        with diagnostics.skip_on_error(name := index.get_name(path)):
            root = _read_xml(path)
            if root.tag != 'annotation':
                raise AnnotationError(f'not a Pascal VOC file: its root element is <{root.tag}>')
            labels, elements = [], list(root.iter('object'))
            for number, element in enumerate(elements, start=1):
                with diagnostics.skip_on_error(name, f'skipped object {number}'):
                    labels.append(_parse_object(element, name, diagnostics))
            size_wh = parse_size(_get_text(root, 'size/width'), _get_text(root, 'size/height'))
            image_path = require_image(index.find_image(path, root.findtext('filename')))
            if not elements and root.find('.//bndbox') is not None:
                raise AnnotationError('it has a <bndbox> outside any <object>')
            is_complete = len(labels) == len(elements)
            images.append(index.create_image(image_path, path, labels, size_wh, is_complete))
    return apply_image_sets(images, index, 'Main')


def _read_xml(path: Path) -> ElementTree.Element:
    content = read_bytes(path).lstrip()
    # Expat supports no multi-byte encoding but UTF-8 and UTF-16, so decode as declared first.
    declaration = _DECLARED_ENCODING.match(content)
    try:
        text = content.decode(declaration[1].decode()) if declaration else content
    except (LookupError, UnicodeError) as error:
        raise AnnotationError(f'not in its declared encoding: {error}') from error
    try:
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two: encodings
        raise AnnotationError(f'not valid XML, or not in its declared encoding: {error}') from error


def _get_text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, '').strip()


def _get_numbers(element: ElementTree.Element, parent: str, *tags: str) -> np.ndarray:
    paths = [f'{parent}/{tag}' for tag in tags]
    return np.array([parse_number(_get_text(element, path), path) for path in paths])


def _parse_object(
    element: ElementTree.Element, file_name: str, diagnostics: Diagnostics
) -> Annotation:
    if not (name := _get_text(element, 'name')):
        raise AnnotationError('<name> is missing')
    if element.find('robndbox') is not None:  # roLabelImg's, with its angle in radians
        center_xy, size_wh = _get_numbers(element, 'robndbox', 'cx', 'cy', 'w', 'h').reshape(2, 2)
        box = shapes.create_box(np.stack([center_xy - size_wh / 2, center_xy + size_wh / 2]))
        degrees = math.degrees(*_get_numbers(element, 'robndbox', 'angle'))
    else:
        corners_xy = _get_numbers(element, 'bndbox', 'xmin', 'ymin', 'xmax', 'ymax').reshape(2, 2)
        # Pixels count from 1, and both the first and the last belong to the box.
        box = shapes.create_box(np.sort(corners_xy, axis=0) - [[1, 1], [0, 0]])
        rotation = _get_text(element, "attributes/attribute[name='rotation']/value")  # CVAT's
        degrees = parse_number(rotation or 0, 'rotation')
    if degrees % 180:
        box = shapes.rotate_box(box, degrees)
        diagnostics.add_notice(file_name, 'replaced a rotated box with its bounding box')
    for child in (*element.iterfind('part'), *element.iterfind('polygon')):
        if len(child):
            diagnostics.add_notice(file_name, f'ignored a <{child.tag}> of a {name!r}')
    return Annotation(
        name, 'box', box, crowd=parse_flag(_get_text(element, 'difficult'), 'difficult')
    )
