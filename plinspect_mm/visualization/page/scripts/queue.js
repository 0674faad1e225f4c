// The images to review next.

import {createElement, replaceChildrenKeepingFocus, select} from './dom.js';
import {CONDITIONS, formatCount, formatImageName} from './format.js';
import {createThumbnail} from './marks.js';
import {store} from './store.js';
import {createViewerLink} from './viewer.js';

const QUEUE_ROW_COUNT = 4;

export function renderQueue() {
  const entries = store.overview.queue.map((index) => ({image: store.images[index]}));
  const rows = entries.slice(0, QUEUE_ROW_COUNT).map(({image}, index) => createElement('li', {},
    createViewerLink(entries, index, '', createThumbnail(image), createElement('div', {},
      createElement('div', {class: 'truncated'}, formatImageName(image)),
      createElement('div', {class: 'muted'}, CONDITIONS[image.condition].name)))));
  replaceChildrenKeepingFocus(select('#queue-list'), rows);
  select('#queue-note').textContent = entries.length
    ? `Open one to step through the ${formatCount(entries.length, 'unreviewed image')} in this order.`
    : 'No image is left to review.';
}
