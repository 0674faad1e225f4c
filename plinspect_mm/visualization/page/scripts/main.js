// Render the page and, on the review server, keep it up to date.

import {fetchChanges, startPolling} from './api.js';
import {renderDefects} from './defects.js';
import {renderGallery} from './gallery.js';
import {renderMap} from './map.js';
import {renderQueue} from './queue.js';
import './shortcuts.js';
import {isServed, subscribe, title} from './store.js';
import {renderSummary} from './summary.js';
import {viewerDialog} from './viewer.js';

let isPageStale = false;

function renderPage() {
  isPageStale = false;
  for (const render of [renderSummary, renderDefects, renderQueue, renderGallery, renderMap]) render();
}

for (const element of document.querySelectorAll(isServed ? '[data-report-only]' : '[data-review-only]')) {
  element.hidden = true;
}
renderPage();
if (isServed) {
  document.title = `${title}: inspection review`;
  // The viewer covers the page, so the page is rendered only once the viewer has closed.
  subscribe((hasOverview) => {
    isPageStale ||= hasOverview;
    if (isPageStale && !viewerDialog.open) renderPage();
  });
  viewerDialog.addEventListener('close', async () => {
    await fetchChanges();
    if (isPageStale && !viewerDialog.open) renderPage();
  });
  startPolling();
}
