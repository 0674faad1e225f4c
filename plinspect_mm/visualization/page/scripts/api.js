// Requests to the review server. Decisions are sent one at a time, so that they apply in order.

import {applyUpdate, store} from './store.js';

const POLL_INTERVAL_MS = 2000;
const MAX_SHOWN_ERRORS = 4;
const OFFLINE_MESSAGE = 'The server has stopped. Run plinspect review again, and open its new address.';

let lastDecision = Promise.resolve();
let pendingDecisionCount = 0;
const errorsByPath = new Map();

/** Show the error of the request for `path` until one for the same path succeeds. */
function setError(path, message) {
  if (message) errorsByPath.set(path, message);
  else errorsByPath.delete(path);
  const text = [...errorsByPath.values()].slice(-MAX_SHOWN_ERRORS).join('\n');
  for (const element of document.querySelectorAll('.alert')) {
    if (element.textContent !== text) element.textContent = text;
  }
}

async function fetchJson(path, method = 'GET', body = undefined) {
  const options = {method, body: JSON.stringify(body), headers: {'Content-Type': 'application/json'}};
  const response = await fetch(`api/${path}`, {...options, cache: 'no-store'}).catch(() => null);
  if (!response) throw new Error(OFFLINE_MESSAGE);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Store a decision, and apply the result.
 * @param getRequest Returns `{path, method, body, description}` or nothing, at its turn.
 * @returns A promise of the decision's id, or of undefined if it was not stored.
 */
export function sendDecision(getRequest) {
  pendingDecisionCount += 1;
  return lastDecision = lastDecision.then(async () => {
    const request = getRequest();
    try {
      if (!request) return undefined;
      const result = await fetchJson(request.path, request.method, request.body);
      setError(request.path, null);
      applyUpdate(result);
      return result.decision_id;
    } catch (error) {
      setError(request.path, `Not saved: ${request.description}. ${error.message}`);
      return undefined;
    } finally {
      pendingDecisionCount -= 1;
    }
  });
}

export const hasPendingDecisions = () => pendingDecisionCount > 0;

/** Load what other tabs, LabelMe and `run` have changed, and the current overview. */
export async function fetchChanges() {
  const awaitedDecision = lastDecision;
  await awaitedDecision;
  try {
    const update = await fetchJson(`changes/${store.revision}`);
    setError('changes', null);
    // A decision does not wait for this request, which may thus predate it. The next one catches up.
    if (update?.revision > store.revision && lastDecision === awaitedDecision) applyUpdate(update);
  } catch (error) {
    setError('changes', error.message);
  }
}

export async function startPolling() {
  document.addEventListener('visibilitychange', () => document.hidden || fetchChanges());
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (!document.hidden) await fetchChanges();
  }
}
