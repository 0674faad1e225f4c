// The header, the totals, the failed files and the models.

import {createElement, encodePath, select} from './dom.js';
import {countByLabel, formatClassCounts, formatCount, formatNumber} from './format.js';
import {isRetained, isVerified, listDefects, store, title} from './store.js';

const TABLE_TITLES = {
  'findings.csv': 'Findings (CSV)',
  'findings.geojson': 'Findings (GeoJSON)',
  'camera-positions.geojson': 'Camera positions (GeoJSON)',
};

function createTotal(name, count, detail, className = '') {
  return createElement('div', {class: `panel ${count ? className : ''}`},
    createElement('dt', {}, name),
    createElement('dd', {class: 'number'}, formatNumber(count)),
    createElement('dd', {class: 'muted'}, detail));
}

function createTotals() {
  const {images, overview} = store;
  const defects = listDefects().map(({finding}) => finding).filter(isRetained);
  const acceptedCount = defects.filter(({state}) => state === 'accepted').length;
  const countImages = (condition) => images.filter((image) => image.condition === condition).length;
  const uninspectedCount = countImages('not inspected');
  const verifiedCount = formatNumber(images.filter(isVerified).length);
  const defectCounts = formatClassCounts(countByLabel(defects));
  const absence = uninspectedCount < images.length ? 'None seen' : 'Not inspected';
  return [
    createTotal('Defects', defects.length,
      defects.length ? `${defectCounts} (${formatNumber(acceptedCount)}\u00a0accepted)` : absence, 'defect'),
    createTotal('Images', images.length,
      `${formatNumber(countImages('defects'))} with defects, ${verifiedCount} reviewed or edited`),
    uninspectedCount < images.length && createTotal('No insulator seen', countImages('no insulator seen'),
      'Images whose condition is unknown', 'warning'),
    uninspectedCount > 0 && createTotal('Not inspected for defects', uninspectedCount,
      'Images that no model for defects has seen', 'warning'),
    createTotal('Objects', overview.object_counts.reduce((sum, [, count]) => sum + count, 0),
      formatClassCounts(overview.object_counts) || 'Nothing found'),
  ].filter(Boolean);
}

export function renderSummary() {
  const {dates, failed, models, tables} = store.overview;
  select('#subtitle').textContent = [title, ...dates].map((text) => text && `${text} · `).join('');
  select('#downloads').replaceChildren(...Object.entries(TABLE_TITLES).map(([name, text]) =>
    createElement('a', {class: 'button', href: encodePath(tables[name])}, text)));
  select('#totals').replaceChildren(...createTotals());
  select('#failures').hidden = !failed.length;
  select('#failures summary').textContent = `${formatCount(failed.length, 'file')} could not be inspected`;
  select('#failures ul').replaceChildren(
    ...failed.map(([name, error]) => createElement('li', {}, `${name}: ${error}`)));
  select('#models').replaceChildren(...models.flatMap(([name, lines]) =>
    [createElement('dt', {}, name), ...lines.map((line) => createElement('dd', {}, line))]));
}
