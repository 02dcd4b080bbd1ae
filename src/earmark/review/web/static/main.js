// The entry point: routes the URL fragment to a view.

import {
  clearUndoCallbacks,
  enqueueTask,
  renderUndoTitle,
  undoLastAction,
  watchPendingChange,
} from "./changes.js";
import { getOpenDialog, showExportDialog } from "./dialogs.js";
import { createButton, createElement, setChildren } from "./dom.js";
import { renderGrid } from "./grid.js";
import { dispatchShortcuts, ignoreRepeatedClicks, replaceKeepingFocus } from "./input.js";
import { RELOAD_EVENT, clearError, showError } from "./messages.js";
import { renderMinute } from "./minutes.js";
import { renderOverview } from "./overview.js";
import { stopPlayback } from "./player.js";
import { renderRecordingList } from "./recordings.js";
import { readSessionValue, writeSessionValue } from "./session.js";
import { renderThresholds } from "./thresholds.js";
import { renderTimeline } from "./timeline.js";

/**
 * @callback ViewRenderer
 * @param {HTMLElement} container The element to fill, which is attached to the page afterwards.
 * @param {Object<string, string>} parameters From the URL fragment.
 * @param {{reloadView: function(): Promise<void>, savedState: *}} context After a reload of the
 *   view or of the page, `savedState` is the JSON value that the view's `getState` returned.
 * @returns {Promise<{shortcuts?: Object<string, function(KeyboardEvent)>, getState?: function()}>}
 */

/** @type {Object<string, ViewRenderer>} */
const VIEW_RENDERERS = {
  overview: renderOverview,
  events: renderGrid,
  recordings: renderRecordingList,
  recording: renderTimeline,
  minutes: renderMinute,
  thresholds: renderThresholds,
};
const VIEW_STATE_KEY = "view";

let currentView = {};
let latestContainer;

async function renderCurrentView(savedState) {
  const [viewName, queryString] = (location.hash.slice(1) || "overview").split("?");
  const container = createElement("main");
  latestContainer = container;
  let view = { getState: () => savedState };
  currentView = view;
  document.querySelector("main").ariaBusy = "true";
  stopPlayback();
  clearUndoCallbacks();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${viewName}`) ? "page" : null;
  }
  const renderView = Object.hasOwn(VIEW_RENDERERS, viewName)
    ? VIEW_RENDERERS[viewName]
    : renderOverview;
  const parameters = Object.fromEntries(new URLSearchParams(queryString));
  try {
    await enqueueTask(() => {}); // waits for pending changes, so that the view includes them
    view = await renderView(container, parameters, { reloadView, savedState });
  } catch (error) {
    if (container === latestContainer) showError(error);
    const retryButton = createButton("Try again", reloadView);
    setChildren(container, createElement("p.status-message", "Nothing to show. ", retryButton));
  }
  if (container !== latestContainer) return; // a later navigation superseded this one
  replaceKeepingFocus(document.querySelector("main"), container);
  currentView = view ?? {};
}

/** Render the view again from what is stored, but not before an open dialog has been answered. */
async function reloadView() {
  const dialog = getOpenDialog();
  if (dialog) {
    await new Promise((resolve) => {
      dialog.addEventListener("close", resolve);
    });
  }
  await renderCurrentView(currentView.getState?.());
}

async function handleNavigation() {
  getOpenDialog()?.close();
  clearError("refused", "audio-missing");
  await renderCurrentView();
  scrollTo(0, 0);
}

const handleUndo = () => undoLastAction(reloadView);

function findShortcutHandler(key, hasCommandModifier) {
  if (hasCommandModifier) return key === "z" ? handleUndo : undefined;
  return key === "u" ? handleUndo : currentView.shortcuts?.[key];
}

ignoreRepeatedClicks();
dispatchShortcuts(findShortcutHandler);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason);
});
addEventListener("hashchange", handleNavigation);
addEventListener(RELOAD_EVENT, reloadView);
addEventListener("pagehide", () => {
  writeSessionValue(VIEW_STATE_KEY, { hash: location.hash, state: currentView.getState?.() });
});
document
  .querySelector("header")
  .append(
    Object.assign(createButton("Undo", handleUndo, { shortcut: "U" }), { id: "undo" }),
    Object.assign(createButton("Export", showExportDialog), { id: "export" }),
  );
renderUndoTitle();
enqueueTask(() => watchPendingChange(reloadView));
const savedView = readSessionValue(VIEW_STATE_KEY);
renderCurrentView(savedView?.hash === location.hash ? savedView.state : undefined);
