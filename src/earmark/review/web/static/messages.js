// Toasts and the error banner. Both overlay the page, so they move nothing.

import { getJson, postJson } from "./api.js";
import { createButton, createElement, setChildren } from "./dom.js";
import { formatCount } from "./format.js";

export const RELOAD_EVENT = "reloadview"; // on `window`: the view may differ from what is stored

const TOAST_DURATION_MS = 4000;
const RECONNECT_INTERVAL_MS = 1000;
const TOKEN_PATH_PATTERN = /\/token-\w+/;

const banner = document.querySelector("#error-banner");
let displayedErrorKind;
let toastTimer;
let isReconnecting = false;

export function showToast(text) {
  const toast = setChildren(document.querySelector("#toast"), text);
  toast.classList.add("visible");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.classList.remove("visible"), TOAST_DURATION_MS);
}

/** Close the banner if its error has one of `kinds`. */
export function clearError(...kinds) {
  if (!kinds.includes(displayedErrorKind)) return;
  displayedErrorKind = undefined;
  setChildren(banner);
}

/** Show `error` in the banner, with a form if the user can remedy it there. */
export function showError({ kind = "refused", message }) {
  if (kind === "disconnected") reconnect();
  // Every clip fails with the same error, and replacing a form would discard the user's input.
  const form = banner.querySelector("form");
  if (form && (kind === displayedErrorKind || form.contains(document.activeElement))) return;
  displayedErrorKind = kind;
  setChildren(
    banner,
    createElement("p", message),
    kind === "audio-missing" && createForm("New directory of the audio", "Search", relocateAudio),
    kind === "restarted" && createForm("New address", "Continue", openNewAddress),
    createButton("Close", () => clearError(kind)),
  );
}

/** Poll the server until it responds, and then replace the banner with the actual state. */
async function reconnect() {
  if (isReconnecting) return;
  isReconnecting = true;
  let error;
  do {
    await new Promise((resolve) => {
      setTimeout(resolve, RECONNECT_INTERVAL_MS);
    });
    error = await getJson("labels").then(
      () => undefined,
      (reason) => reason,
    );
  } while (error?.kind === "disconnected");
  isReconnecting = false;
  if (error) {
    showError(error);
    return;
  }
  clearError("disconnected");
  showToast("Connected again. The page shows what is stored.");
  dispatchEvent(new Event(RELOAD_EVENT));
}

/** Create a form with one field. An error of `onSubmit(text)` replaces the banner's message. */
function createForm(caption, buttonText, onSubmit) {
  const input = createElement("input", {
    required: true,
    placeholder: caption,
    ariaLabel: caption,
  });

  async function handleSubmit(event) {
    event.preventDefault();
    const message = banner.querySelector("p");
    try {
      await onSubmit(input.value.trim());
    } catch (error) {
      setChildren(message, error.message);
    }
  }

  const button = createElement("button.primary", buttonText);
  return createElement("form", { onsubmit: handleSubmit }, input, button);
}

async function relocateAudio(text) {
  const directory = text.replace(/^"(.*)"$/, "$1"); // a copied path may be quoted
  const counts = await postJson("relocate", { directory });
  clearError("audio-missing");
  showToast(`Found ${counts.relocated_count} of ${formatCount(counts.missing_count, "recording")}`);
  dispatchEvent(new Event(RELOAD_EVENT));
}

/** Keep this tab's origin and view, and with them its position and its undo stack. */
function openNewAddress(address) {
  const [tokenPath] = address.match(TOKEN_PATH_PATTERN) ?? [];
  if (!tokenPath) throw new Error('Paste the whole address, including the part "token-…".');
  if (location.pathname === `${tokenPath}/`) throw new Error("That is the old address.");
  location.replace(`${tokenPath}/${location.hash}`);
}
