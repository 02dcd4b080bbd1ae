// The Minutes view: a random minute to annotate exhaustively, from which recall is estimated.

import { postJson } from "./api.js";
import { saveChange } from "./changes.js";
import { createButton, createElement, positionElement, setChildren } from "./dom.js";
import { formatDuration, formatPosition } from "./format.js";
import { showToast } from "./messages.js";
import { readSessionValue, writeSessionValue } from "./session.js";
import { renderTimeline } from "./timeline.js";

const SKIPPED_MINUTES_KEY = "skipped-minutes"; // of [handle, start in seconds] pairs
const MIN_PLAYED_FRACTION = 0.99;

/** The parts of a minute that have been played. */
class PlayedRanges {
  onChange;
  #minuteRange;
  #ranges = []; // disjoint
  #strip = createElement(".played-strip");
  #viewRange;

  constructor(minuteRange) {
    this.#minuteRange = minuteRange;
    this.#viewRange = minuteRange;
  }

  get fraction() {
    const playedS = this.#ranges.reduce((sum, [startS, endS]) => sum + endS - startS, 0);
    return playedS / (this.#minuteRange[1] - this.#minuteRange[0]);
  }

  addRange(range) {
    const startS = Math.max(range[0], this.#minuteRange[0]);
    const endS = Math.min(range[1], this.#minuteRange[1]);
    if (startS >= endS) return;
    const touchesRange = (other) => other[0] <= endS && other[1] >= startS;
    const edgesS = [startS, endS, ...this.#ranges.filter(touchesRange).flat()];
    this.#ranges = this.#ranges.filter((other) => !touchesRange(other));
    this.#ranges.push([Math.min(...edgesS), Math.max(...edgesS)]);
    this.renderStrip(this.#viewRange);
    this.onChange();
  }

  /** Return the element that marks the played parts of `viewRange`, and follows playback. */
  renderStrip(viewRange) {
    this.#viewRange = viewRange;
    const marks = this.#ranges.map((range) =>
      positionElement(createElement("i"), range, viewRange),
    );
    return setChildren(this.#strip, marks);
  }
}

const playedRangesById = new Map(); // so that an undone minute need not be played again

const loadSkippedKeys = () => readSessionValue(SKIPPED_MINUTES_KEY) ?? [];

/** Return a `MinuteJson`, or null. Skipped minutes return once no other is left. */
async function fetchNextMinute() {
  const minute = await postJson("minutes/next", { skipped_keys: loadSkippedKeys() });
  if (minute || !loadSkippedKeys().length) return minute;
  writeSessionValue(SKIPPED_MINUTES_KEY, []);
  return fetchNextMinute();
}

export async function renderMinute(container, parameters, { reloadView, savedState }) {
  const minute = await fetchNextMinute();
  if (!minute) {
    setChildren(container, createElement("p.status-message", "No minute is left to review."));
    return {};
  }
  const { handle, start_s: startS, end_s: endS } = minute;
  const minuteId = `${handle} ${startS}`;
  const minuteText = `${formatDuration(endS - startS)} from ${formatPosition(startS, 0)}`;
  const playedRanges = playedRangesById.get(minuteId) ?? new PlayedRanges([startS, endS]);
  playedRangesById.set(minuteId, playedRanges);
  const doneButton = createButton("Done", completeMinute, { shortcut: "D", className: "primary" });
  const progressText = createElement("span.muted.played-progress");
  let isCompleting = false;

  function renderProgress() {
    const isPlayed = playedRanges.fraction >= MIN_PLAYED_FRACTION;
    doneButton.disabled = !isPlayed;
    const percent = Math.floor(100 * playedRanges.fraction);
    setChildren(progressText, isPlayed ? "All played" : `${percent}% played; Done needs all`);
  }

  async function completeMinute() {
    if (doneButton.disabled) {
      showToast("Play all of it first");
      return;
    }
    if (isCompleting) return;
    isCompleting = true;
    try {
      await saveChange("minutes/complete", {
        description: `Done with ${minuteText}`,
        getBody: () => ({ handle, start_s: startS }),
      });
      await reloadView();
    } finally {
      isCompleting = false;
    }
  }

  function skipMinute() {
    writeSessionValue(SKIPPED_MINUTES_KEY, [...loadSkippedKeys(), [handle, startS]]);
    reloadView();
  }

  playedRanges.onChange = renderProgress;
  renderProgress();
  const context = { savedState: savedState?.minuteId === minuteId ? savedState : undefined };
  const { shortcuts, getState } = await renderTimeline(container, { handle }, context, {
    range: [startS, endS],
    notice:
      `A random ${minuteText}, to estimate recall. Play all of it, reject wrong events and add ` +
      "missing ones. Done then confirms the remaining events, and that no other known sound is " +
      "present.",
    controls: [doneButton, createButton("Another", skipMinute, { shortcut: "A" }), progressText],
    playedRanges,
  });
  return {
    shortcuts: { ...shortcuts, d: completeMinute, a: skipMinute },
    getState: () => ({ ...getState(), minuteId }),
  };
}
