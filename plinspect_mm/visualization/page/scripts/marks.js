// The SVG marks of findings, in the coordinates of their image.

import {createElement, createSvgElement, encodePath} from './dom.js';
import {formatScore} from './format.js';
import {colors, isRetained, isServed} from './store.js';

const REJECTED_COLOR = '#9aa4b1';
const MIN_CONTEXT_SIDE = 192;

/** Return the color of each finding by its id. They are the colors of the overlay. */
export function assignColors({findings}) {
  let lineIndex = 0;
  return new Map(findings.map((finding) => {
    const baseColor = finding.is_line ? colors.wires[lineIndex++ % colors.wires.length] : colors.fitting;
    const color = finding.is_defect ? colors.defect : baseColor;
    return [finding.id, isRetained(finding) ? color : REJECTED_COLOR];
  }));
}

/** Return the box of a finding with a margin that shows its surroundings. */
export function expandBox([left, top, right, bottom]) {
  const margin = (length) => Math.max(length / 2, (MIN_CONTEXT_SIDE - length) / 2);
  const [marginX, marginY] = [margin(right - left), margin(bottom - top)];
  return [left - marginX, top - marginY, right + marginX, bottom + marginY];
}

export function createMark(finding, color, isSelected) {
  const [left, top, right, bottom] = finding.box;
  const d = finding.points ? `M${finding.points.join('L')}` : `M${left},${top}H${right}V${bottom}H${left}z`;
  const [x, y] = finding.points?.[finding.points.length >> 1] ?? [left, top];
  // The overlay, which report.html shows, has its own labels.
  const hasLabel = isServed && (isSelected || (isRetained(finding) && !finding.is_line));
  const text = isSelected || finding.is_defect ? `${finding.label} ${formatScore(finding)}` : finding.label;
  const label = hasLabel && createSvgElement('text', {y: -6}, text);
  const style = `--mark: ${color}; --box-width: ${right - left}`;
  const classNames = ['mark', finding.state, finding.is_defect && 'defect', isSelected && 'selected'];
  return createSvgElement('g',
    {'class': classNames.filter(Boolean).join(' '), style, 'data-id': finding.id},
    ...['hit-area', 'halo', 'outline'].map((name) => createSvgElement('path', {class: name, d})),
    label && createSvgElement('g', {transform: `translate(${x} ${y})`}, label));
}

export function createThumbnail({thumbnail, overlay}) {
  const image = createElement('img', {loading: 'lazy', src: encodePath(thumbnail ?? overlay), alt: ''});
  return createElement('span', {class: 'preview'}, image);
}

/** Return the crop file of a defect or, for one that the model did not predict, part of the overlay. */
export function createCrop({overlay, width, height}, {crop, box}) {
  if (crop) return createThumbnail({thumbnail: crop});
  const toRectangle = ([x, y, right, bottom]) => ({x, y, width: right - x, height: bottom - y});
  const context = toRectangle(expandBox(box)), side = Math.max(context.width, context.height);
  const [[x, viewWidth], [y, viewHeight]] = [width, height].map((size, axis) => {
    const length = Math.min(side, size), start = (box[axis] + box[axis + 2] - length) / 2;
    return [Math.min(Math.max(start, 0), size - length), length];
  });
  const view = createSvgElement('svg', {'viewBox': [x, y, viewWidth, viewHeight], 'aria-hidden': true},
    createSvgElement('image', {href: encodePath(overlay), width, height}),
    createSvgElement('rect', {...toRectangle(box), stroke: colors.defect}));
  return createElement('span', {class: 'preview'}, view);
}
