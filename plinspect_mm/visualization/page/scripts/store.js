// The page's data, in the form that page_data.py writes.

import {select} from './dom.js';

const initialData = JSON.parse(select('#data').textContent);
const listeners = [];

export const {colors, title} = initialData;
/** Whether `plinspect review` serves the page. Otherwise it is the read-only report.html. */
export const isServed = 'revision' in initialData;
export const store = {revision: undefined, overview: undefined, images: [], imagesById: new Map()};

export const isRetained = ({state}) => state !== 'rejected';
export const isVerified = (image) => image.is_reviewed || image.is_edited;

/** Call `listener` after each update, with whether the update has a new overview. */
export function subscribe(listener) {
  listeners.push(listener);
}

/** Merge some images and, if the update has one, replace the overview. */
export function applyUpdate({images, overview, revision}) {
  for (const image of images) {
    for (const finding of image.findings) finding.state ??= 'unreviewed';
    store.imagesById.set(image.id, image);
  }
  if (overview) {
    const currentImages = overview.image_ids.map((id) => store.imagesById.get(id));
    const imagesById = new Map(currentImages.map((image) => [image.id, image]));
    Object.assign(store, {revision, overview, images: currentImages, imagesById});
  }
  for (const listener of listeners) listener(Boolean(overview));
}

/** Return one `{image, finding, frameCount}` per defective object, by descending score. */
export function listDefects() {
  return store.overview.defects.map(([imageIndex, findingId, frameCount]) => {
    const image = store.images[imageIndex];
    return {image, finding: image.findings.find(({id}) => id === findingId), frameCount};
  });
}

applyUpdate(initialData);
