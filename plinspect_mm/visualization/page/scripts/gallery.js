// The cards of all images: filtered, grouped by position, and paginated.

import {createElement, replaceChildrenKeepingFocus, replaceOptions, select} from './dom.js';
import {CONDITIONS, countByLabel, formatClassCounts, formatCount, formatImageName} from './format.js';
import {createThumbnail} from './marks.js';
import {Pager} from './pager.js';
import {isRetained, isVerified, store} from './store.js';
import {createImageBadges, createViewerLink} from './viewer.js';

const UNLOCATED_GROUP = 'Without a position';
const IMAGE_FILTERS = {
  'All images': () => true,
  ...Object.fromEntries(Object.entries(CONDITIONS).map(
    ([condition, {name}]) => [name, (image) => image.condition === condition])),
  'Not reviewed': (image) => !isVerified(image),
  'Reviewed or edited': isVerified,
};

export const filterForm = select('#filters');
const filters = filterForm.elements;
const imagePager = new Pager(select('#images .pager'), 60, renderImages);

const hasDefect = ({image}) => image.condition === 'defects';
const compareDefectsFirst = (a, b) => hasDefect(b) - hasDefect(a);

/** Return the group of an image. Two videos may have the same name, but not the same key. */
export function getGroupKey({group, video}) {
  if (video) return `video ${video}`;
  return group ? `Position ${group}` : UNLOCATED_GROUP;
}

function formatGroupName(image) {
  return image.video ? image.image.replace(/\/[^/]*$/, '') : getGroupKey(image);
}

/** Return `{image, findings}` for each image that passes the filters, with its matching findings. */
function filterImages() {
  const text = filters.text.value.toLowerCase(), minScore = filters.score.valueAsNumber;
  const label = filters.label.value, group = filters.group.value;
  const matchesFinding = (finding) =>
    isRetained(finding) && (finding.score ?? 1) >= minScore && (!label || finding.label === label);
  return store.images
    .filter(IMAGE_FILTERS[filters.condition.value])
    .filter((image) => image.image.toLowerCase().includes(text) && (!group || getGroupKey(image) === group))
    .map((image) => ({image, findings: image.findings.filter(matchesFinding)}))
    .filter(({findings}) => findings.length || !(label || minScore));
}

/** Return the groups of entries, in the selected order. */
function groupEntries(entries) {
  if (filters.order.value === 'file') return [entries];
  if (filters.order.value === 'defects') return [entries.toSorted(compareDefectsFirst)];
  const groups = [...Map.groupBy(entries, ({image}) => getGroupKey(image)).values()];
  const getNumber = ({image}) => image.group ?? Number.MAX_SAFE_INTEGER;
  return groups
    .map((group) => group.toSorted(compareDefectsFirst))
    .sort(([a], [b]) => compareDefectsFirst(a, b) || getNumber(a) - getNumber(b));
}

function createImageCard(entries, index) {
  const {image, findings} = entries[index];
  const caption = createElement('span', {class: 'caption'},
    createElement('span', {class: 'truncated'}, formatImageName(image)),
    createElement('span', {class: 'row'}, ...createImageBadges(image)),
    createElement('span', {class: 'muted'}, formatClassCounts(countByLabel(findings)) || 'Nothing found'),
    ...(image.uninspected ?? []).map((kind) => createElement('span', {class: 'muted'}, `${kind} not inspected`)));
  const className = `card ${CONDITIONS[image.condition].className}`;
  return createElement('li', {}, createViewerLink(entries, index, className, createThumbnail(image), caption));
}

function renderImages() {
  const groups = groupEntries(filterImages());
  const entries = groups.flatMap((group) => group.map((entry) => ({...entry, group})));
  const pageGroups = Map.groupBy(imagePager.selectIndices(entries.length), (index) => entries[index].group);
  const sections = [...pageGroups].map(([group, indices]) => {
    const name = formatGroupName(group[0].image);
    const hasHeading = filters.order.value === 'position' && (groups.length > 1 || name !== UNLOCATED_GROUP);
    const count = createElement('span', {class: 'muted'}, formatCount(group.length, 'image'));
    return createElement('section', {style: `--image-count: ${indices.length}`},
      hasHeading && createElement('h3', {class: 'truncated'}, name, ' ', count),
      createElement('ul', {}, ...indices.map((index) => createImageCard(entries, index))));
  });
  replaceChildrenKeepingFocus(select('#image-groups'), sections);
  select('#images .empty').hidden = entries.length > 0;
  select('#min-score').textContent = filters.score.valueAsNumber.toFixed(2);
}

export function renderGallery() {
  const labels = store.overview.classes.map(([label]) => label).sort();
  replaceOptions(filters.label, [['', 'All classes'], ...labels.map((label) => [label, label])]);
  const groups = [...Map.groupBy(store.images, getGroupKey)].map(([key, images]) => {
    const suffix = images.some((image) => hasDefect({image})) ? ' (defect)' : '';
    return [key, formatGroupName(images[0]) + suffix];
  });
  const {compare} = new Intl.Collator('en', {numeric: true});
  replaceOptions(filters.group, [['', 'All positions'], ...groups.sort(([a], [b]) => compare(a, b))]);
  renderImages();
}

/** Show only the images of the group `key`, or all groups for an empty one. */
export function filterByGroup(key) {
  filters.group.value = key;
  filterForm.dispatchEvent(new Event('input'));
}

replaceOptions(filters.condition, Object.keys(IMAGE_FILTERS).map((name) => [name, name]));
filterForm.onsubmit = (event) => event.preventDefault();
filterForm.addEventListener('input', () => {
  imagePager.pageIndex = 0;
  renderImages();
});
