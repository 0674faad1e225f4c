// The offline map of camera positions. A click on one filters the images by its group.

import {createElement, createSvgElement, select} from './dom.js';
import {CONDITIONS, formatCount, formatNumber} from './format.js';
import {filterByGroup, filterForm, getGroupKey} from './gallery.js';
import {store} from './store.js';
import {Viewport, measureDistance} from './viewport.js';

const MAX_CLICK_DISTANCE_PIXELS = 14;
const MAX_SCALE_BAR_PIXELS = 110;
const createCirclePath = (radius) => `m${-radius},0a${radius},${radius} 0 1 0 0,-0.01z`;
// In painting order. The shapes differ, so that the map does not depend on color.
const MAP_SYMBOLS = {
  'no-defect': {name: 'No defect seen', path: createCirclePath(3)},
  'unknown': {name: 'Condition unknown', path: 'm-3,-3h6v6h-6z'},
  'defect': {name: 'Defect', path: 'm0,-7l7,7l-7,7l-7,-7z'},
};

const mapElement = select('#map');
let tracks = []; // of `{image, point}`, where `point` is in meters
let mapBounds;

const mapViewport = new Viewport(mapElement, {
  maxScale: 40,
  maxFitScale: 2,
  padding: 48,
  capturesWheel: false,
  onChange: drawMap,
  onTap(_, tapPoint) {
    let nearestImage, minDistance = MAX_CLICK_DISTANCE_PIXELS;
    for (const {image, point} of tracks.flat()) {
      // A defect's symbol covers its neighbors.
      const bonus = image.condition === 'defects' ? MAX_CLICK_DISTANCE_PIXELS / 2 : 0;
      const distance = measureDistance(mapViewport.project(point), tapPoint) - bonus;
      if (distance < minDistance) [nearestImage, minDistance] = [image, distance];
    }
    filterByGroup(nearestImage ? getGroupKey(nearestImage) : '');
    if (nearestImage) select('#images').scrollIntoView();
  },
});

function createScaleBar() {
  const maxMeters = MAX_SCALE_BAR_PIXELS / mapViewport.scale;
  const magnitude = 10 ** Math.floor(Math.log10(maxMeters));
  const meters = magnitude * ([5, 2].find((factor) => factor * magnitude <= maxMeters) ?? 1);
  const width = meters * mapViewport.scale, y = mapElement.clientHeight - 10;
  const text = meters < 1000 ? `${meters} m` : `${formatNumber(meters / 1000)} km`;
  return [
    createSvgElement('path', {class: 'scale-bar', d: `M12,${y - 5}v5h${width}v-5`}),
    createSvgElement('text', {x: width + 18, y: y + 1}, text),
  ];
}

/** Draw one path per kind of symbol, so that thousands of positions cost a few elements. */
function drawMap() {
  const formatPoint = ({point}) => mapViewport.project(point).map(Math.round).join();
  const createSymbols = (className, items, path) => {
    const points = [...new Set(items.map(formatPoint))];
    return createSvgElement('path', {class: className, d: points.map((point) => `M${point}${path}`).join('')});
  };
  const positions = tracks.flat(), selectedKey = filterForm.elements.group.value;
  const byClassName = Object.groupBy(positions, ({image}) => CONDITIONS[image.condition].className);
  const trackPath = tracks.map((track) => `M${track.map(formatPoint).join('L')}`).join('');
  const selected = positions.filter(({image}) => getGroupKey(image) === selectedKey);
  mapElement.replaceChildren(
    createSvgElement('path', {class: 'track', d: trackPath}),
    createSymbols('selected', selected, createCirclePath(11)),
    ...Object.entries(MAP_SYMBOLS).map(([name, {path}]) => createSymbols(name, byClassName[name] ?? [], path)),
    ...createScaleBar(),
    createSvgElement('text', {x: 12, y: 22}, 'N ↑'));
}

export function renderMap() {
  tracks = store.overview.tracks.map((track) =>
    track.map(([index, ...point]) => ({image: store.images[index], point})));
  const points = tracks.flat().map(({point}) => point);
  const missingCount = store.images.length - points.length;
  select('#map-panel .zoomable').hidden = select('#map-legend').hidden = !points.length;
  if (!points.length) select('#map-note').textContent = 'No image has a GPS position.';
  else select('#map-note').textContent = missingCount ? `${formatCount(missingCount, 'image')} without a position.` : '';
  if (!points.length) return;
  const bounds = [Math.min, Math.max].flatMap((pick) =>
    [0, 1].map((axis) => points.reduce((value, point) => pick(value, point[axis]), points[0][axis])));
  if (String(bounds) === String(mapBounds)) drawMap();
  else mapViewport.setContent(mapBounds = bounds);
}

mapElement.onkeydown = (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey) && mapViewport.handleKey(event.key)) event.preventDefault();
};
filterForm.addEventListener('input', drawMap);
select('#map-legend').append(...Object.entries(MAP_SYMBOLS).reverse().map(([className, {name, path}]) =>
  createElement('li', {},
    createSvgElement('svg', {'aria-hidden': true}, createSvgElement('path', {class: className, d: `M7,7${path}`})),
    name)));
