// The viewer's commands, with their keys, their buttons and the dialog that lists them.

import {createElement, select} from './dom.js';
import {setFindingState, toggleReviewed, undoLastDecision} from './editor.js';
import {isServed} from './store.js';
import {
  imageViewport, revealEntry, stepEntry, stepFinding, toggleMarks, viewerDialog, zoomToFinding,
} from './viewer.js';

const ARROW_SYMBOLS = {ArrowLeft: '←', ArrowRight: '→', ArrowUp: '↑', ArrowDown: '↓'};

// Each command is its key, its description and its function. A button names it in `data-command`.
const VIEW_COMMANDS = {
  showPrevious: ['←', 'Previous image or defect', () => stepEntry(-1)],
  showNext: ['→', 'Next image or defect', () => stepEntry(1)],
  selectPrevious: ['↑', 'Previous finding', () => stepFinding(-1)],
  selectNext: ['↓', 'Next finding', () => stepFinding(1)],
  zoomToFinding: ['Z', 'Zoom to the finding', zoomToFinding],
  showShortcuts: ['?', 'Show this list', () => select('#shortcuts').showModal()],
  closeViewer: ['Esc', 'Leave a field, or close the image', () => viewerDialog.close()],
};
const REVIEW_COMMANDS = {
  toggleMarks: ['M', 'Show or hide the marks', toggleMarks],
  acceptFinding: ['A', 'Accept the finding', () => setFindingState('accepted')],
  rejectFinding: ['R', 'Reject the finding', () => setFindingState('rejected')],
  resetFinding: ['U', 'Make the finding unreviewed', () => setFindingState('unreviewed')],
  editLabel: ['C', 'Change its class; Enter returns', () => select('#finding-label').focus()],
  editNote: ['N', 'Write a note; Enter returns', () => select('#finding-note').focus()],
  toggleReviewed: ['V', 'Mark the image as reviewed, which accepts its other findings', toggleReviewed],
  undoDecision: ['Ctrl+Z', 'Undo the last decision of this tab', async () => {
    const decision = await undoLastDecision();
    if (decision) revealEntry(decision);
  }],
};
const VIEWPORT_KEYS = [['+ − 0', 'Zoom in, zoom out, fit the image'], ['Shift+arrow', 'Pan']];
const commands = {...VIEW_COMMANDS, ...(isServed && REVIEW_COMMANDS)};

/** Run the command for a key press, and return whether there is one. */
function runShortcut({key, target, ctrlKey, metaKey, altKey, shiftKey, repeat, isComposing}) {
  if (target.matches('select, textarea')) {
    const leavesField = !isComposing && (key === 'Escape' || (key === 'Enter' && !shiftKey));
    if (leavesField) select('#finding-list').focus();
    return leavesField;
  }
  const isArrow = key in ARROW_SYMBOLS, hasControl = ctrlKey || metaKey;
  if (altKey || (hasControl && shiftKey)) return false;
  if (!hasControl && (shiftKey || !isArrow) && imageViewport.handleKey(key)) return true;
  const name = `${hasControl ? 'Ctrl+' : ''}${ARROW_SYMBOLS[key] ?? key.toUpperCase()}`;
  const [, , run] = Object.values(commands).find(([commandKey]) => commandKey === name) ?? [];
  if (isArrow || !repeat) run?.();
  return Boolean(run);
}

// On the document, since the focus leaves the dialog if its element is hidden.
document.addEventListener('keydown', (event) => {
  if (viewerDialog.open && !select('#shortcuts').open && runShortcut(event)) event.preventDefault();
});
for (const button of viewerDialog.querySelectorAll('[data-command]')) {
  const [key, description, run] = commands[button.dataset.command] ?? [];
  if (!run) continue;
  Object.assign(button, {onclick: run, title: description});
  button.append(createElement('kbd', {'aria-hidden': true}, key));
}
select('#shortcuts dl').append(...[...Object.values(commands), ...VIEWPORT_KEYS].map(([key, description]) =>
  createElement('div', {},
    createElement('dt', {}, createElement('kbd', {}, key)), createElement('dd', {}, description))));
