// Makes one gesture one action: dispatches shortcuts, and drops repeated clicks and held keys.

import { getOpenDialog } from "./dialogs.js";

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_DISTANCE_PX = 6;
const FIELD_SELECTOR = 'input:not([type="checkbox"]), select';

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * Drop the second click of a double click, which would act on whatever the first one brought up.
 * Fields, zoom buttons and the selection of text by a double click still receive it.
 */
export function ignoreRepeatedClicks() {
  let firstEvent;
  let isRepeated = false;

  function handleMouseDown(event) {
    const isNearFirst =
      firstEvent &&
      event.timeStamp - firstEvent.timeStamp < DOUBLE_CLICK_MS &&
      Math.hypot(event.x - firstEvent.x, event.y - firstEvent.y) <= DOUBLE_CLICK_DISTANCE_PX;
    // `detail` follows the system's double-click interval, but a touch screen may leave it at 1.
    isRepeated =
      Boolean(event.detail > 1 || isNearFirst) &&
      !event.target.closest(`${FIELD_SELECTOR}, .checkbox, .repeatable`);
    if (!isRepeated) firstEvent = event;
    else if (getOpenDialog()) event.preventDefault(); // its field keeps the focus
  }

  addEventListener("mousedown", handleMouseDown, { capture: true });
  addEventListener("click", (event) => isRepeated && event.detail && cancelEvent(event), {
    capture: true,
  });
}

/**
 * Call shortcuts, except while the user is typing. Only arrows and zoom keys repeat when held.
 * @param {function(string, boolean): function(KeyboardEvent)} findHandler Receives the key, and
 *   whether Ctrl or Command is pressed.
 */
export function dispatchShortcuts(findHandler) {
  let shortcutCode; // of the last pressed key, if it was a shortcut

  /** A held key must not press a button again, nor type into the dialog that it opened. */
  function dropRepeatedKey(event) {
    if (!event.repeat) {
      shortcutCode = undefined;
      return;
    }
    const isAction = event.code === shortcutCode && /^[a-z ]$/i.test(event.key);
    if (isAction || event.key === "Enter") cancelEvent(event);
  }

  function handleKeyDown(event) {
    if (getOpenDialog() || event.altKey || event.isComposing) return;
    if (event.target.matches(FIELD_SELECTOR)) {
      if (event.key === "Escape" || (event.key === "Enter" && !event.target.form))
        event.target.blur();
      return;
    }
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const handler = findHandler(key, event.ctrlKey || event.metaKey);
    if (!handler) return;
    event.preventDefault();
    if (event.repeat && /^[a-z ]$/.test(key)) return;
    shortcutCode = event.code;
    handler(event);
  }

  addEventListener("keydown", dropRepeatedKey, { capture: true });
  addEventListener("keydown", handleKeyDown);
}

/** Replace `oldView` by `newView`. A field that is being edited keeps its text and the focus. */
export function replaceKeepingFocus(oldView, newView) {
  const oldField = oldView.querySelector("[name]:focus");
  oldView.replaceWith(newView);
  const newField = oldField && newView.querySelector(`[name="${oldField.name}"]`);
  if (!newField) return;
  newField.focus();
  if (newField.value !== oldField.value) {
    newField.value = oldField.value;
    newField.dispatchEvent(new Event(newField.matches("select") ? "change" : "input"));
  }
  if (newField.type === "search")
    newField.setSelectionRange(oldField.selectionStart, oldField.selectionEnd);
}
