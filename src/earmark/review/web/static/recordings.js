// The Recordings view: pages of recordings with a search by file name, linking to each timeline.

import { getJson } from "./api.js";
import { createButton, createElement, createField, createTable, setChildren } from "./dom.js";
import { formatDuration, formatNumber } from "./format.js";
import { buildViewUrl, replaceViewUrl } from "./urls.js";

const PAGE_SIZE = 100;

function createRecordingRow({ handle, filename, duration_s: durationS }) {
  const link = createElement("a", { href: buildViewUrl("recording", { handle }) }, filename);
  return [link, formatDuration(durationS)];
}

/** `parameters` are the search text `filename`, and the `offset` of the page's first row. */
export async function renderRecordingList(container, parameters) {
  const table = createElement("div");
  const rangeText = createElement("span.muted");
  const createPageButton = (text, direction) =>
    createButton(text, () => loadPage(query.offset + direction * PAGE_SIZE), {
      className: "repeatable",
    });
  const previousButton = createPageButton("Previous", -1);
  const nextButton = createPageButton("Next", 1);
  const input = createElement("input", {
    name: "filename",
    type: "search",
    placeholder: "Part of a name",
    value: parameters.filename ?? "",
    oninput: () => loadPage(0),
  });
  let query;
  let totalCount = Infinity;

  async function loadPage(offset) {
    if (offset < 0 || (offset > 0 && offset >= totalCount)) return;
    const pageQuery = { filename: input.value, offset };
    query = pageQuery;
    if (container.isConnected) replaceViewUrl("recordings", query);
    const page = await getJson("recordings", { ...query, max_count: PAGE_SIZE });
    if (pageQuery !== query) return; // a later request superseded this one
    const { recordings } = page;
    totalCount = page.total_count;
    const [first, last, total] = [offset + 1, offset + recordings.length, totalCount].map(
      formatNumber,
    );
    setChildren(rangeText, recordings.length > 0 && `${first}–${last} of ${total}`);
    previousButton.disabled = offset === 0;
    nextButton.disabled = offset + PAGE_SIZE >= totalCount;
    setChildren(
      table,
      recordings.length
        ? createTable(["Recording", "Duration"], recordings.map(createRecordingRow))
        : createElement("p.muted", "No recording matches this name."),
    );
  }

  await loadPage(Math.max(Math.floor(parameters.offset / PAGE_SIZE) || 0, 0) * PAGE_SIZE);
  const heading = createElement(
    ".section-heading",
    createElement(".filters", createElement("h2", "Recordings"), createField("File", input)),
    createElement(".button-row", rangeText, previousButton, nextButton),
  );
  setChildren(container, createElement("section.narrow", heading, table));
}
