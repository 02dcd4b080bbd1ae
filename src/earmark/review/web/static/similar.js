// "Find similar": the action on an event, and the notices of its queue.

import { postJson } from "./api.js";
import { createClip } from "./clip.js";
import { promptForLabel } from "./dialogs.js";
import { createButton, createCommand, createElement, createTruncatedText } from "./dom.js";
import { formatPosition } from "./format.js";
import { getItemLabel, getItemRange } from "./items.js";
import { buildViewUrl, navigateToView } from "./urls.js";

const UNKNOWN_PREFIX = "unknown ";

export const buildSearchUrl = (label) => buildViewUrl("events", { queue: "similar", label });

/**
 * Open the queue of the sounds that resemble `item`.
 * @param {function(string): Promise} saveLabel Called first if `item` is unknown, since the
 *   answers about similar sounds need a label.
 */
export async function findSimilar(item, saveLabel) {
  if (!item) return;
  if (getItemLabel(item).startsWith(UNKNOWN_PREFIX)) {
    const description = 'Similar sounds are offered under this name. "type 1" will do.';
    const label = await promptForLabel("Name this sound", description);
    if (!label) return;
    await saveLabel(label);
  }
  navigateToView("events", { queue: "similar", example: JSON.stringify(item.key) });
}

/** Return the panel that shows the event with `key`, whose similar sounds are listed below. */
export async function createExamplePanel(key) {
  const [item] = await postJson("cards", { keys: [key] });
  const { element, playClip } = createClip(item, { thumbnail: true });
  const label = getItemLabel(item);
  const isRejected = item.verdict === "no";
  return createElement(
    ".example-panel",
    createElement("button.example", { onclick: () => playClip(), title: "Play" }, element),
    createElement(
      "div",
      createElement("h2", `Sounds like this ${isRejected ? "rejected " : ""}${label}`),
      createTruncatedText("p.muted", `${item.filename} at ${formatPosition(getItemRange(item)[0])}`),
      createElement(
        "p",
        `Yes means that a sound is ${label}. Each answer ranks the rest again. `,
        createElement("a", { href: buildSearchUrl(label) }, "Search by all its examples"),
      ),
    ),
  );
}

/** Return the instructions for a run that has no index. */
export function createIndexInstructions(command, reloadView) {
  return createElement(
    "section.narrow",
    createElement("h2", "Finding similar sounds needs an index of the audio"),
    createElement("p", "Make it once, in another terminal. This page can stay open."),
    createCommand(command),
    createElement(
      "p.muted",
      "If you already have an index of this audio, start the review again with --index INDEX.",
    ),
    createElement(".button-row", createButton("Try again", reloadView, { className: "primary" })),
  );
}
