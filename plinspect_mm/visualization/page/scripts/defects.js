// One card with a crop for each defective object.

import {createBadge, createElement, replaceChildrenKeepingFocus, select} from './dom.js';
import {STATE_NAMES, formatCount, formatImageName, formatScore} from './format.js';
import {createCrop} from './marks.js';
import {Pager} from './pager.js';
import {isRetained, listDefects, store} from './store.js';
import {createViewerLink} from './viewer.js';

const stateFilter = select('#defect-state');
const defectPager = new Pager(select('#defects .pager'), 10, renderDefects);

function createDefectCard(defects, index) {
  const {image, finding, frameCount} = defects[index];
  const details = [image.group && `Position ${image.group}`, frameCount > 1 && `${frameCount} frames`];
  const caption = createElement('span', {class: 'caption'},
    createElement('strong', {}, finding.label),
    createElement('span', {class: 'row'},
      createBadge(finding.state, STATE_NAMES[finding.state]),
      createElement('span', {class: 'number'}, formatScore(finding))),
    ...[formatImageName(image), ...details].map(
      (text) => text && createElement('span', {class: 'truncated muted'}, text)),
    finding.note && createElement('span', {class: 'truncated'}, finding.note));
  return createElement('li', {}, createViewerLink(defects, index, 'card', createCrop(image, finding), caption));
}

function describeAbsence() {
  if (stateFilter.value) return `No defect is ${stateFilter.value}.`;
  if (store.overview.defects.length) return 'All defects are rejected.';
  const count = store.images.filter(({condition}) => condition !== 'no defect seen').length;
  const caveat = ` ${formatCount(count, 'image')} had no visible insulator or no inspection for defects.`;
  return `No defect was seen.${count ? caveat : ''}`;
}

export function renderDefects() {
  const defects = listDefects().filter(({finding}) =>
    (stateFilter.value ? finding.state === stateFilter.value : isRetained(finding)));
  const cards = defectPager.selectIndices(defects.length).map((index) => createDefectCard(defects, index));
  replaceChildrenKeepingFocus(select('#defect-list'), cards);
  Object.assign(select('#defects .empty'), {hidden: defects.length > 0, textContent: describeAbsence()});
}

stateFilter.onchange = () => {
  defectPager.pageIndex = 0;
  renderDefects();
};
