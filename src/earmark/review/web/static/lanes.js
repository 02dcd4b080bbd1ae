// The timeline's events, as one lane of bars for each label.

import { createElement, createLegend, createTruncatedText, positionElement } from "./dom.js";
import { formatDuration, formatNumber, formatPosition, joinFields } from "./format.js";
import { getItemLabel, getItemRange } from "./items.js";

/** Describe `item`, a `TimelineItemJson`, in one line. */
export function describeItem(item) {
  const [onsetS, offsetS] = getItemRange(item);
  return joinFields([
    getItemLabel(item),
    formatPosition(onsetS, 2),
    formatDuration(offsetS - onsetS),
    item.confidence?.toFixed(2),
    item.remark,
  ]);
}

/** Return the lanes of `items` within `range`, and a note if they are not all the events in it. */
export function createLanes(items, range, { selectedItem, isLoading, omittedCount, onSelect }) {
  function createEventBar(item) {
    const bar = createElement("button.event-bar", {
      onclick: () => onSelect(item),
      tabIndex: -1,
      title: describeItem(item),
    });
    bar.classList.toggle("below-threshold", item.below_threshold);
    bar.classList.toggle("selected", item === selectedItem);
    bar.dataset.verdict = item.verdict ?? "";
    return positionElement(bar, getItemRange(item), range);
  }

  const itemsByLabel = Map.groupBy(items, getItemLabel);
  const createLane = (label) =>
    createElement(
      ".lane",
      createTruncatedText("span", label),
      createElement(".track", itemsByLabel.get(label).map(createEventBar)),
    );
  let note = omittedCount > 0 && `${formatNumber(omittedCount)} more in view: zoom in.`;
  if (!items.length) note = isLoading ? "Loading…" : "No events in view.";
  return [[...itemsByLabel.keys()].sort().map(createLane), note && createElement("p.muted", note)];
}

export function createLaneLegend() {
  return createLegend([
    ["i.lane-swatch", "not answered"],
    ["i.lane-swatch.below-threshold", "below the threshold"],
    ["i.lane-swatch.confirmed", "confirmed"],
    ["i.lane-swatch.rejected", "rejected"],
    ["i.lane-swatch.skipped", "skipped"],
  ]);
}
