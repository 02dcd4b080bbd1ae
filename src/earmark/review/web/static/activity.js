// A heatmap of the event rate by date and hour.

import { getJson } from "./api.js";
import { createElement, createLegend, createSelect, setChildren, setStyle } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";

const DAY_MS = 864e5;
const HOURS_PER_DAY = 24;
const MAX_GAP_DAYS = 7; // longer gaps between recorded days are drawn at this width
const SATURATION_QUANTILE = 0.98; // of the nonzero rates

/** Return the heatmap's columns: the sorted `dates`, and null for each day in a gap. */
function buildColumns(dates) {
  return dates.flatMap((date, index) => {
    if (index === 0) return [date];
    const gapDays = (Date.parse(date) - Date.parse(dates[index - 1])) / DAY_MS - 1;
    return [...Array(Math.min(gapDays, MAX_GAP_DAYS)).fill(null), date];
  });
}

/** Return a cell for each recorded hour, with its `rate` in events per hour of audio. */
function computeCells(days, columns) {
  return columns.flatMap((date, column) => {
    if (!date) return [];
    const { event_counts: eventCounts, recorded_s: recordedS } = days[date];
    return recordedS.flatMap((durationS, hour) =>
      durationS ? [{ column, hour, rate: eventCounts[hour] / (durationS / 3600) }] : [],
    );
  });
}

function computeSaturationRate(cells) {
  const rates = cells
    .map((cell) => cell.rate)
    .filter(Boolean)
    .sort((a, b) => a - b);
  return rates[Math.floor(SATURATION_QUANTILE * rates.length)] ?? 1;
}

function drawCells(canvas, cells, saturationRate) {
  const context = canvas.getContext("2d");
  for (const { column, hour, rate } of cells) {
    const alpha = rate ? 0.4 + 0.6 * Math.min(rate / saturationRate, 1) : 0.12;
    context.fillStyle = `rgb(124 92 232 / ${alpha})`;
    context.fillRect(column, hour, 1, 1);
  }
}

function createAxis(selector, tickTexts) {
  return createElement(
    selector,
    tickTexts.map((text) => createElement("span", text)),
  );
}

/** Return the heatmap and its caption, which describes the cell under the pointer. */
function createHeatmap({ days, timezone }) {
  const columns = buildColumns(Object.keys(days));
  const cells = computeCells(days, columns);
  const saturationRate = computeSaturationRate(cells);
  const canvas = createElement("canvas", {
    width: columns.length,
    height: HOURS_PER_DAY,
    ariaLabel: "Events by day and hour",
  });
  drawCells(canvas, cells, saturationRate);
  const defaultCaption = `Events per hour of audio, in ${timezone}.`;
  const legend = createLegend([
    ["i.swatch.unrecorded", "not recorded"],
    ["i.swatch.zero-rate", "0"],
    ["i.swatch.max-rate", `${Number(saturationRate.toPrecision(2))} or more`],
  ]);
  const caption = createElement("p.muted", defaultCaption);

  function describeCell({ offsetX, offsetY }) {
    const date = columns[Math.floor((offsetX / canvas.clientWidth) * columns.length)];
    const hour = Math.floor((HOURS_PER_DAY * offsetY) / canvas.clientHeight);
    const recordedS = days[date]?.recorded_s[hour];
    if (!recordedS) return defaultCaption;
    const eventCountText = formatCount(days[date].event_counts[hour], "event");
    return `${date}, ${hour}:00: ${eventCountText} in ${formatDuration(recordedS)}`;
  }

  canvas.onpointermove = (event) => setChildren(caption, describeCell(event));
  canvas.onpointerleave = () => setChildren(caption, defaultCaption);
  const heatmap = createElement(
    ".heatmap",
    createAxis(".hour-axis", ["00:00", "06:00", "12:00", "18:00", "24:00"]),
    canvas,
    createElement("span"), // the empty corner of the grid
    createAxis(".date-axis", [...new Set([columns[0], columns.at(-1)])]),
  );
  return [setStyle(heatmap, { maxWidth: `${220 + 48 * columns.length}px` }), legend, caption];
}

export async function createActivitySection(labels) {
  const body = createElement("div");
  let latestLabel;

  /** Show the activity of `label`, or of all labels if it is "". Returns whether there is any. */
  async function renderActivity(label) {
    latestLabel = label;
    const activity = await getJson("activity", { label });
    const hasDates = Object.keys(activity.days).length > 0;
    if (label !== latestLabel) return hasDates;
    setChildren(
      body,
      hasDates
        ? createHeatmap(activity)
        : createElement("p.muted", "No recording has a clock time."),
    );
    return hasDates;
  }

  const showLabelSelect = await renderActivity("");
  const options = [["", "All labels"], ...labels.map((label) => [label, label])];
  const labelSelect = createSelect("activity-label", options, "", renderActivity);
  labelSelect.ariaLabel = "Label";
  const heading = createElement(
    ".section-heading",
    createElement("h2", "Activity"),
    showLabelSelect && labelSelect,
  );
  return createElement("section", heading, body);
}
