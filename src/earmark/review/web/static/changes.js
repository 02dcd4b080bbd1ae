// Saves changes in the order of the user's actions, and undoes them.

import { getJson, postJson } from "./api.js";
import { formatPosition } from "./format.js";
import { getItemLabel, getItemRange } from "./items.js";
import { clearError, showToast } from "./messages.js";
import { readSessionValue, writeSessionValue } from "./session.js";

const UNDO_STACK_KEY = "undo";
const PENDING_STEP_KEY = "pending-step";
const POLL_INTERVAL_MS = 500;
const MAX_POLL_COUNT = 240;
const MAX_UNDO_DEPTH = 1000;
const VERDICT_NAMES = { yes: "Yes", no: "No", skip: "Skip" };

let lastTask = Promise.resolve();

/** Run `task` after all earlier tasks have settled, so that a read follows all pending writes. */
export function enqueueTask(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => {}); // the caller handles the rejection
  return result;
}

const undoCallbacks = new Map(); // by step ID

export const clearUndoCallbacks = () => undoCallbacks.clear();

/** Return this tab's steps, oldest first: an `UndoRequest` with `description` and `timeMs`. */
const loadUndoStack = () => readSessionValue(UNDO_STACK_KEY) ?? [];

function saveUndoStack(steps) {
  writeSessionValue(UNDO_STACK_KEY, steps.slice(-MAX_UNDO_DEPTH));
  renderUndoTitle();
}

export function renderUndoTitle() {
  const step = loadUndoStack().at(-1);
  document.querySelector("#undo").title = step ? `Undo: ${step.description}` : "Nothing to undo";
}

/**
 * Push an action onto the undo stack, and then post it.
 *
 * The step stays on the stack whatever the outcome, so that Undo never reaches an earlier action
 * in place of one whose response was lost.
 * @param {string} path
 * @param {Object} change
 * @param {string} change.description Names the action for Undo.
 * @param {function(): Object} change.getBody Called once all earlier changes are saved.
 * @param {function(*)} [change.onSaved] Receives the response before any later task runs.
 * @param {function()} [change.onUndo] Updates the current view. By default, it is reloaded.
 * @param {Object<string, [number, number]>} [change.thresholdChanges] As in `UndoRequest`.
 * @returns {Promise<*>} The response.
 */
export function saveChange(path, { description, getBody, onSaved, onUndo, thresholdChanges }) {
  const stepId = crypto.randomUUID();
  const timeMs = performance.timeOrigin + performance.now();
  const step = { step_id: stepId, threshold_changes: thresholdChanges, description, timeMs };
  saveUndoStack([...loadUndoStack(), step]);
  undoCallbacks.set(stepId, onUndo);
  return enqueueTask(async () => {
    writeSessionValue(PENDING_STEP_KEY, stepId);
    const response = await postJson(path, { ...getBody(), step_id: stepId }, { keepalive: true });
    writeSessionValue(PENDING_STEP_KEY, null);
    clearError("refused");
    onSaved?.(response);
    return response;
  });
}

/**
 * Call `onFinished` once the server finishes a change that this tab sent before it was reloaded.
 *
 * Resolves after the first check. A change that is finished by then needs no call.
 */
export async function watchPendingChange(onFinished) {
  const stepId = readSessionValue(PENDING_STEP_KEY);
  const isFinished = () => getJson("steps/finished", { step_id: stepId }).catch(() => false);

  async function pollServer(remainingCount) {
    if (await isFinished()) await onFinished();
    else if (remainingCount) setTimeout(pollServer, POLL_INTERVAL_MS, remainingCount - 1);
  }

  if (stepId && !(await isFinished())) setTimeout(pollServer, POLL_INTERVAL_MS, MAX_POLL_COUNT);
}

/** Save a `verdict` on `item`, with any corrected `range` or `label`, and update `item`. */
export function saveAnswer(item, verdict, { range, label, queue, onUndo }) {
  function getBody() {
    const [onsetS, offsetS] = range ?? getItemRange(item);
    const event = { onset_s: onsetS, offset_s: offsetS, label: label ?? getItemLabel(item) };
    return { key: item.key, verdict, confirmed_event: event, queue };
  }
  let action = `${VERDICT_NAMES[verdict]} to`;
  if (range) action = "Resize";
  if (label) action = `Label ${label} for`;
  const description = `${action} ${getItemLabel(item)} at ${formatPosition(getItemRange(item)[0])}`;
  const onSaved = (storedItem) => Object.assign(item, storedItem);
  return saveChange("answers", { description, getBody, onSaved, onUndo });
}

/** Undo this tab's last action, name it, and call its `onUndo` callback or else `reloadView`. */
export async function undoLastAction(reloadView) {
  const steps = loadUndoStack();
  const step = steps.pop();
  if (!step) {
    showToast("Nothing to undo in this tab");
    return;
  }
  saveUndoStack(steps);
  let hasChanged;
  try {
    hasChanged = await enqueueTask(() => postJson("undo", step, { keepalive: true }));
  } catch (error) {
    saveUndoStack([...loadUndoStack(), step].sort((first, second) => first.timeMs - second.timeMs));
    throw error;
  }
  clearError("refused");
  showToast(`${hasChanged ? "Undone" : "Not stored, so nothing to undo"}: ${step.description}`);
  await (undoCallbacks.get(step.step_id) ?? reloadView)();
}
