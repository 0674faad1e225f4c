// The controls that make decisions about the viewer's image and its selected finding.

import {hasPendingDecisions, sendDecision} from './api.js';
import {replaceOptions, select} from './dom.js';
import {store} from './store.js';

const NOTE_DEBOUNCE_MS = 1000;
const NEW_CLASS = '';

const labelField = select('#finding-label');
const noteField = select('#finding-note');
const undoStack = []; // the decisions of this tab
let target = {image: undefined, finding: undefined};
let noteDraft = null; // the note that is being typed, until it is sent
let noteTimer;
let listedClasses;

function showSaveStatus(text) {
  select('#save-status').textContent = text;
}

async function submitDecision({image, finding}, body, description) {
  const path = finding ? `images/${image.id}/findings/${finding.id}` : `images/${image.id}`;
  showSaveStatus('Saving…');
  const id = await sendDecision(() => ({path, method: 'PATCH', body, description}));
  if (id) undoStack.push({id, description, imageId: image.id, findingId: finding?.id});
  if (!hasPendingDecisions()) showSaveStatus(id ? `Saved: ${description}` : '');
  if (!id) labelField.value = target.finding?.label;
}

function submitNote() {
  if (!noteDraft) return;
  const {note, ...noteTarget} = noteDraft;
  noteDraft = null;
  clearTimeout(noteTimer);
  submitDecision(noteTarget, {note}, `note “${note}”`);
}

function submitLabel() {
  const label = labelField.value === NEW_CLASS ? prompt('Name of the new class')?.trim() : labelField.value;
  if (label) submitDecision(target, {label}, `${target.finding.label} relabeled as ${label}`);
  else labelField.value = target.finding.label;
}

export function setFindingState(state) {
  if (target.finding) submitDecision(target, {state}, `${target.finding.label} ${state}`);
}

export function toggleReviewed() {
  const isReviewed = !target.image.is_reviewed;
  const description = isReviewed ? 'image reviewed, other findings accepted' : 'image not reviewed';
  submitDecision({image: target.image}, {is_reviewed: isReviewed}, description);
}

/** Undo the last decision of this tab. Resolves to its `imageId` and `findingId`, if it succeeds. */
export async function undoLastDecision() {
  let decision;
  const id = await sendDecision(() => {
    decision = undoStack.pop();
    return decision && {path: `decisions/${decision.id}`, method: 'DELETE', description: 'undo'};
  });
  if (id) showSaveStatus(`Undone: ${decision.description}`);
  else showSaveStatus(decision ? '' : 'Nothing to undo in this tab');
  return id && decision;
}

export function renderEditor(image, finding) {
  const isSameTarget = image.id === target.image?.id && finding?.id === target.finding?.id;
  if (!isSameTarget) submitNote();
  target = {image, finding};
  select('[data-command=toggleReviewed]').ariaPressed = Boolean(image.is_reviewed);
  select('#editor').hidden = !finding;
  if (!finding) return;
  for (const button of document.querySelectorAll('#editor [data-state]')) {
    button.ariaPressed = button.dataset.state === finding.state;
  }
  // Replacing the options would close the list while the user has it open.
  const classes = [...new Set([...store.overview.classes.map(([label]) => label), finding.label])].sort();
  if (JSON.stringify(classes) !== listedClasses) {
    listedClasses = JSON.stringify(classes);
    replaceOptions(labelField, [...classes.map((label) => [label, label]), [NEW_CLASS, 'New class…']]);
  }
  // An update must not overwrite what is being typed or is on its way to the server.
  const isEditing = (field) => isSameTarget && document.activeElement === field && hasPendingDecisions();
  if (!isEditing(labelField)) labelField.value = finding.label;
  if (!noteDraft && !isEditing(noteField)) noteField.value = finding.note ?? '';
}

labelField.onchange = submitLabel;
noteField.onblur = submitNote;
noteField.oninput = () => {
  noteDraft = {...target, note: noteField.value};
  clearTimeout(noteTimer);
  noteTimer = setTimeout(submitNote, NOTE_DEBOUNCE_MS);
};
addEventListener('beforeunload', (event) => {
  submitNote();
  if (hasPendingDecisions()) event.preventDefault();
});
