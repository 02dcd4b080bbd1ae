// Modal dialogs.

import { getJson, getResponse } from "./api.js";
import { createButton, createElement, setChildren } from "./dom.js";
import { clamp } from "./format.js";

const MAX_LABEL_LENGTH = 200;
const MAX_SUGGESTION_COUNT = 50;
const EXPORT_FORMAT_NAMES = { tsv: "TSV", raven: "Raven", audacity: "Audacity" };

export const getOpenDialog = () => document.querySelector("dialog");

/**
 * Show a modal dialog.
 * @param {function(function(*=)): Array} createContents Receives `closeDialog(result)`.
 * @returns {Promise<*>} The result, or undefined if the dialog is cancelled.
 */
function showDialog(createContents) {
  return new Promise((resolve) => {
    const dialog = createElement("dialog");
    function closeDialog(result) {
      dialog.close();
      dialog.remove();
      resolve(result);
    }
    dialog.onclose = () => closeDialog();
    document.body.append(setChildren(dialog, createContents(closeDialog)));
    dialog.showModal();
  });
}

const createCancelButton = (closeDialog) =>
  createButton("Cancel", () => closeDialog(), { shortcut: "Esc" });

let lastSelectedLabel = "";

const foldText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/**
 * Return `text` itself, in an existing label's spelling if there is one, and then the `labels` that
 * contain it. Without `text`, the last selected label is first.
 */
function suggestLabels(labels, text) {
  const typedLabel = labels.find((label) => label.toLowerCase() === text.toLowerCase()) ?? text;
  const matches = labels.filter((label) => foldText(label).includes(foldText(text)));
  const suggestions = new Set([typedLabel || lastSelectedLabel, ...matches].filter(Boolean));
  return [...suggestions].slice(0, MAX_SUGGESTION_COUNT);
}

/** Ask for an existing or a new label. Resolves to undefined if the dialog is cancelled. */
export function promptForLabel(title, description) {
  return showDialog((closeDialog) => {
    const input = createElement("input", {
      placeholder: "Type a label, or select one with ↓",
      ariaLabel: "Label",
      maxLength: MAX_LABEL_LENGTH,
    });
    const list = createElement("ul.suggestions");
    let labels = [];
    let suggestions = [];
    let selectedIndex;

    function selectLabel(label) {
      lastSelectedLabel = label;
      closeDialog(label);
    }

    function createSuggestion(label, index) {
      return createElement(
        index === selectedIndex ? "li.selected" : "li",
        { onclick: () => selectLabel(label) },
        label,
        labels.length > 0 && !labels.includes(label) && createElement("em", "new label"),
      );
    }

    /** `requestedIndex` defaults to the typed or last selected label. If none, it is -1. */
    function renderSuggestions(requestedIndex) {
      const text = input.value.trim();
      suggestions = suggestLabels(labels, text);
      const minIndex = text || lastSelectedLabel ? 0 : -1;
      selectedIndex = clamp(requestedIndex ?? minIndex, minIndex, suggestions.length - 1);
      setChildren(list, suggestions.map(createSuggestion));
      list.children[selectedIndex]?.scrollIntoView({ block: "nearest" });
    }

    function acceptSuggestion() {
      if (suggestions[selectedIndex]) selectLabel(suggestions[selectedIndex]);
    }

    renderSuggestions();
    getJson("labels").then((loadedLabels) => {
      labels = loadedLabels;
      renderSuggestions();
    });
    input.oninput = () => renderSuggestions();
    input.onkeydown = (event) => {
      const indexChange = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (indexChange) renderSuggestions(selectedIndex + indexChange);
      if (event.key === "Enter" && !event.isComposing) acceptSuggestion();
      if (indexChange || event.key === "Enter") event.preventDefault();
    };
    return [
      createElement("h2", title),
      description && createElement("p.muted", description),
      input,
      list,
      createElement(".button-row", createCancelButton(closeDialog)),
    ];
  });
}

/** Ask for a format, and download the reviewed events in it. */
export async function showExportDialog() {
  const format = await showDialog((closeDialog) => [
    createElement("h2", "Export the reviewed events"),
    createElement(
      "p.muted",
      "A zip of the events that you confirmed, corrected or added, and a table of every answer.",
    ),
    createElement(
      ".button-row",
      Object.entries(EXPORT_FORMAT_NAMES).map(([value, text]) =>
        createButton(text, () => closeDialog(value), { className: "primary" }),
      ),
      createCancelButton(closeDialog),
    ),
  ]);
  if (!format) return;
  const response = await getResponse("export", { format });
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `checked-${format}.zip` }).click();
}
