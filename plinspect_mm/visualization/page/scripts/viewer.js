// The dialog that shows one image with its marks and its list of findings.

import {createBadge, createElement, encodePath, select} from './dom.js';
import {renderEditor} from './editor.js';
import {CONDITIONS, STATE_NAMES, formatImageName, formatNumber, formatPosition, formatScore} from './format.js';
import {assignColors, createMark, expandBox} from './marks.js';
import {isServed, store, subscribe} from './store.js';
import {Viewport} from './viewport.js';

export const viewerDialog = select('#viewer');
const findingList = select('#finding-list');
const marksLayer = select('#marks');
const stageNotice = select('#stage-notice');

let sequence = []; // the `{imageId, findingId}` that Previous and Next step through
let sequenceIndex = 0;
let imageId;
let selectedId;
let findingOrder = []; // fixed when an image opens, so that a decision does not move its row
let renderedState = [];

export const imageViewport = new Viewport(select('#stage'), {
  maxScale: 32,
  maxFitScale: 4,
  padding: 12,
  capturesWheel: true,
  onChange() {
    const {x, y, scale} = imageViewport;
    const transform = `translate(${x}px, ${y}px) scale(${scale})`;
    select('#stage img').style.transform = marksLayer.style.transform = transform;
    marksLayer.style.setProperty('--inverse-scale', 1 / scale);
  },
  onTap(element, point) {
    const id = element.closest('.mark')?.dataset.id ?? findSmallestBoxAt(point)?.id;
    if (id) selectFinding(id);
  },
});

const getImage = () => store.imagesById.get(imageId);
const getSelectedFinding = () => getImage().findings.find(({id}) => id === selectedId);
const getOriginalUrl = (id) => `api/images/${id}/original`;

/** Return the smallest visible fitting that contains a point of the stage. */
function findSmallestBoxAt([x, y]) {
  const getArea = ({box: [left, top, right, bottom]}) => (right - left) * (bottom - top);
  const containsPoint = ({box, is_line: isLine}) => {
    const [left, top] = imageViewport.project(box), [right, bottom] = imageViewport.project(box.slice(2));
    return !isLine && x >= left && x <= right && y >= top && y <= bottom;
  };
  if (marksLayer.hasAttribute('hidden')) return undefined;
  return getImage().findings.filter(containsPoint).sort((a, b) => getArea(a) - getArea(b))[0];
}

export function createImageBadges(image) {
  const {name, className} = CONDITIONS[image.condition];
  return [
    createBadge(className, name),
    image.is_reviewed && createBadge('reviewed', 'Reviewed'),
    image.is_edited && createBadge('reviewed', 'Edited'),
    image.edit_errors && createBadge('unknown', 'Unreadable edits'),
  ].filter(Boolean);
}

/**
 * Return a link that opens the viewer at `entries[index]`, or the overlay in a new tab.
 * @param entries The `{image, finding}` to step through. `finding` is optional.
 */
export function createViewerLink(entries, index, className, ...children) {
  const {image, finding} = entries[index];
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    sequence = entries.map((entry) => ({imageId: entry.image.id, findingId: entry.finding?.id}));
    viewerDialog.showModal();
    showEntry(sequence[sequenceIndex = index]);
  };
  const attributes = {class: className, href: encodePath(image.overlay), title: image.source, onclick};
  return createElement('a', {...attributes, 'data-key': `${image.id}/${finding?.id}`}, ...children);
}

export function stepEntry(step) {
  let index = sequenceIndex + step;
  while (sequence[index] && !store.imagesById.has(sequence[index].imageId)) index += step;
  if (sequence[index]) showEntry(sequence[sequenceIndex = index]);
}

/** Show the image and the finding of a decision, wherever they are in the sequence. */
export function revealEntry(entry) {
  if (entry.imageId === imageId) return selectFinding(entry.findingId ?? selectedId);
  const index = sequence.findIndex((other) => other.imageId === entry.imageId);
  if (index >= 0) sequenceIndex = index;
  showEntry(entry);
}

function showEntry(entry) {
  ({imageId, findingId: selectedId} = entry);
  findingOrder = [];
  renderViewer();
  const image = getImage();
  if (!image) return;
  loadPixels(image);
  imageViewport.setContent([0, 0, image.width, image.height]);
  if (entry.findingId) zoomToFinding();
  const counter = `${formatNumber(sequenceIndex + 1)} of ${formatNumber(sequence.length)}`;
  select('#viewer-counter').value = counter;
  select('[data-command=showPrevious]').ariaDisabled = sequenceIndex === 0;
  select('[data-command=showNext]').ariaDisabled = sequenceIndex === sequence.length - 1;
}

/** Use a new element, since the old one would show the previous image until this one has loaded. */
function loadPixels(image) {
  const overlayUrl = select('#overlay-link').href = encodePath(image.overlay);
  const {width, height} = image;
  const src = isServed ? getOriginalUrl(image.id) : overlayUrl;
  const element = createElement('img', {src, width, height, alt: formatImageName(image)});
  select('#stage img').replaceWith(element);
  stageNotice.textContent = 'Loading…';
  element.onload = () => {
    if (!element.isConnected) return;
    stageNotice.textContent = '';
    const next = sequence[sequenceIndex + 1];
    if (isServed && next) new Image().src = getOriginalUrl(next.imageId);
  };
  element.onerror = async () => {
    element.onload = element.onerror = null;
    let notice = `${image.overlay} is missing.`;
    if (isServed) {
      element.src = overlayUrl;
      const reason = await fetch(src).then((response) => response.text(), () => 'no connection');
      notice = `The original is not available (${reason}). This is the overlay, whose marks cannot be hidden.`;
    }
    if (element.isConnected) stageNotice.textContent = notice;
  };
}

export function stepFinding(step) {
  const id = findingOrder[findingOrder.indexOf(selectedId) + step];
  if (id) selectFinding(id);
}

function selectFinding(id) {
  selectedId = id;
  renderViewer();
  const finding = getSelectedFinding();
  if (finding && !finding.points) imageViewport.revealBox(finding.box);
}

export function zoomToFinding() {
  const finding = getSelectedFinding();
  if (finding) imageViewport.fitBox(finding.is_line ? finding.box : expandBox(finding.box));
}

export function toggleMarks() {
  const areHidden = marksLayer.toggleAttribute('hidden');
  select('[data-command=toggleMarks]').ariaPressed = !areHidden;
}

function createFindingRow(finding, color) {
  const {id, label, state, note, predicted_label: predictedLabel} = finding;
  const attributes = {
    'id': `finding-${id}`,
    'class': state,
    'role': 'option',
    'aria-selected': id === selectedId,
    'style': `--mark: ${color}`,
    'onclick': () => selectFinding(id),
  };
  return createElement('li', attributes,
    createElement('span', {class: 'label truncated'}, label),
    finding.is_defect && createBadge('defect', 'Defect'),
    state !== 'unreviewed' && createBadge(state, STATE_NAMES[state]),
    createElement('span', {class: 'number muted'}, formatScore(finding)),
    predictedLabel && createElement('span', {class: 'detail'}, `Predicted as ${predictedLabel}`),
    note && createElement('span', {class: 'detail'}, note));
}

/** Return the findings in the order of the list: defects, other fittings, and then lines. */
function orderFindings(image) {
  const getRank = (finding) => (finding.is_defect ? 0 : finding.is_line ? 2 : 1);
  const sorted = image.findings.toSorted((a, b) => getRank(a) - getRank(b));
  const findingsById = new Map(sorted.map((finding) => [finding.id, finding]));
  findingOrder = [...new Set([...findingOrder, ...findingsById.keys()])].filter((id) => findingsById.has(id));
  return findingOrder.map((id) => findingsById.get(id));
}

function describeImage(image) {
  return [
    image.capture_time?.replace('T', ' '),
    image.group && `Position ${image.group}`,
    image.camera_position && formatPosition(image),
    `${image.width} × ${image.height}`,
    ...(image.uninspected ?? []).map((kind) => `${kind} not inspected`),
    ...Object.entries(image.edit_errors ?? {}).map(([file, error]) => `${file}: ${error}`),
  ].filter(Boolean).join(' · ');
}

function renderViewer() {
  const image = getImage();
  if (!image) return viewerDialog.close(); // a rerun replaced its record
  const findings = orderFindings(image), markColors = assignColors(image);
  if (!findingOrder.includes(selectedId)) selectedId = findingOrder[0];
  if (isServed) renderEditor(image, getSelectedFinding());
  const [renderedImage, renderedId] = renderedState;
  renderedState = [image, selectedId];
  if (image === renderedImage && selectedId === renderedId) return;

  if (image.id !== renderedImage?.id) select('#viewer-title').textContent = formatImageName(image);
  select('#viewer-details').textContent = describeImage(image);
  select('#viewer-badges').replaceChildren(...createImageBadges(image));
  findingList.replaceChildren(...findings.map((item) => createFindingRow(item, markColors.get(item.id))));
  const selectedRow = findingList.querySelector('[aria-selected=true]');
  findingList.setAttribute('aria-activedescendant', selectedRow?.id ?? '');
  selectedRow?.scrollIntoView({block: 'nearest'});
  const paintOrder = findings.toReversed().sort((a, b) => (a.id === selectedId) - (b.id === selectedId));
  marksLayer.replaceChildren(
    ...paintOrder.map((item) => createMark(item, markColors.get(item.id), item.id === selectedId)));
}

subscribe(() => viewerDialog.open && renderViewer());
viewerDialog.addEventListener('close', () => { renderedState = []; });
