// The Overview view: totals, precision and recall by label, clusters, activity and problems.

import { createActivitySection } from "./activity.js";
import { getJson, postJson } from "./api.js";
import { createClusterSection } from "./clusters.js";
import {
  createButton,
  createCommand,
  createElement,
  createEstimate,
  createTable,
  createWarningMark,
  setChildren,
} from "./dom.js";
import { formatCount, formatDuration, formatNumber, joinFields } from "./format.js";
import { buildSearchUrl } from "./similar.js";
import { buildViewUrl } from "./urls.js";

const NO_CLUSTERS_TEXT =
  "No sound recurs often enough to form a cluster. Open a recording, drag across a sound, and " +
  "press F to find similar ones.";

const createQueueLink = (label, queue) =>
  createElement("a", { href: buildViewUrl("events", { label, queue }) }, label);

const createEmptyValue = () => createElement("span.muted", "–");

function createRecallCell({ recall, detected_count: detectedCount, true_count: trueCount }) {
  const counts = `${formatNumber(detectedCount)}/${formatNumber(trueCount)} found`;
  return [createEstimate(recall), recall && createElement(".cell-note", counts)];
}

function createModelLabelRow(metrics, eventCount) {
  const { reviewed_count: reviewedCount, correct_count: correctCount } = metrics;
  const belowThresholdCount = metrics.answer_count - reviewedCount;
  return [
    [createQueueLink(metrics.label), createWarningMark(metrics.warning)],
    formatNumber(eventCount),
    reviewedCount
      ? `${formatNumber(correctCount)}/${formatNumber(reviewedCount)} correct`
      : createEmptyValue(),
    belowThresholdCount > 0 ? formatNumber(belowThresholdCount) : createEmptyValue(),
    createEstimate(metrics.precision),
    createRecallCell(metrics),
  ];
}

function createNewLabelRow([label, eventCount]) {
  const labelCell = [createQueueLink(label, "answered"), createElement("em", "new")];
  return [labelCell, formatNumber(eventCount), "", "", "", ""];
}

function createLabelSection({ labels, event_counts: countsByLabel, audited_s: auditedS }) {
  const headings = [
    "Label",
    createElement("span", { title: "As in events.tsv: with your answers applied" }, "Events"),
    "Reviewed",
    createElement("span", { title: "Answers on candidates below the threshold" }, "Below"),
    "Precision",
    ...(auditedS ? ["Recall"] : []),
  ];
  const eventCounts = new Map(Object.entries(countsByLabel));
  const modelLabels = new Set(labels.map(({ label }) => label));
  const newLabelCounts = [...eventCounts].filter(
    ([name, count]) => count && !modelLabels.has(name),
  );
  const rows = [
    ...labels.map((metrics) => createModelLabelRow(metrics, eventCounts.get(metrics.label) ?? 0)),
    ...newLabelCounts.sort().map(createNewLabelRow),
  ].map((cells) => cells.slice(0, headings.length));
  const recallNote =
    auditedS > 0 &&
    " Recall is the fraction of true events detected in the " +
      `${formatDuration(auditedS)} of audio that you completed.`;
  return createElement(
    "section.labels",
    createElement("h2", "Labels"),
    createTable(headings, rows),
    createElement(
      "p.muted",
      "Precision is estimated for all of the model's events before your answers, " +
        "with a 95% interval.",
      recallNote,
    ),
  );
}

/** Return the labels of a search or an index with their answers, and the next step. */
function createSearchSection(overview, run) {
  const verdictCounts = new Map(Object.entries(overview.verdict_counts));
  const eventCounts = new Map(Object.entries(overview.event_counts));
  const rows = run.search_labels.map((label) => [
    createElement("a", { href: buildSearchUrl(label) }, label),
    ...[eventCounts.get(label) ?? 0, ...(verdictCounts.get(label) ?? [0, 0])].map(formatNumber),
  ]);
  return (
    rows.length > 0 &&
    createElement(
      "section",
      createElement("h2", "Searches"),
      createTable(["Label", "Events", "Yes", "No"], rows),
      createElement(
        "p.muted",
        "Select a label to answer its best matches. After about 50 answers for each label, " +
          "this command trains a detector:",
      ),
      createCommand(run.train_command),
    )
  );
}

function createWarningSection({ labels }) {
  const labelsByWarning = Map.groupBy(
    labels.filter(({ warning }) => warning),
    ({ warning }) => warning,
  );
  const paragraphs = [...labelsByWarning].map(([warning, group]) =>
    createElement(
      "p",
      createElement("strong", group.map(({ label }) => label).join(", ")),
      `: ${warning}`,
    ),
  );
  return (
    paragraphs.length > 0 &&
    createElement("section.warnings", createElement("h2", "Warnings from training"), paragraphs)
  );
}

function createProblemSection({ problems, problem_count: problemCount }) {
  if (!problemCount) {
    return createElement(
      "section",
      createElement("h2", "Files with problems"),
      createElement("p.muted", "None."),
    );
  }
  const rows = problems.map(({ filename, problem }) => [filename, problem]);
  return createElement(
    "section.problems",
    createElement("h2", `Files with problems (${formatNumber(problemCount)})`),
    createTable(["File", "Problem"], rows),
    problemCount > problems.length &&
      createElement("p.muted", `All ${formatNumber(problemCount)} are in problems.tsv.`),
  );
}

function createPageHeading(overview, isDetection) {
  const sumValues = (values) => values.reduce((sum, value) => sum + value, 0);
  const answerCounts = isDetection
    ? overview.labels.map((metrics) => metrics.answer_count)
    : Object.values(overview.verdict_counts).flat();
  const totals = joinFields([
    formatCount(overview.recording_count, "recording"),
    formatDuration(overview.audio_s),
    formatCount(sumValues(Object.values(overview.event_counts)), "event"),
    formatCount(sumValues(answerCounts), "answer"),
  ]);
  return createElement(
    ".page-heading",
    createElement(
      "div",
      createElement("h1", overview.directory_name),
      createElement("p.muted", totals),
    ),
    createElement("a.button.primary", { href: "#events" }, "Review events"),
  );
}

function createUnfinishedRunNotice() {
  return createElement(
    "p.notice",
    "Detection has not finished. These counts cover the recordings that were analysed when the " +
      "review started.",
  );
}

function createStaleExportsNotice(reloadView) {
  async function writeTables({ target: button }) {
    setChildren(button, "Writing…");
    button.disabled = true;
    await postJson("tables").finally(reloadView);
  }
  return createElement(
    "p.notice",
    "Your answers are saved. The tables are updated when you stop earmark, or: ",
    createButton("Write tables now", writeTables),
  );
}

export async function renderOverview(container, parameters, { reloadView, savedState }) {
  const run = await getJson("run");
  const isDetection = run.command === "detect";
  const isIndex = run.command === "index";
  const [overview, clusterSection, labels] = await Promise.all([
    getJson("overview"),
    createClusterSection(reloadView, isIndex, savedState?.clusterCount),
    getJson("labels"),
  ]);
  document.title = `${overview.directory_name} · earmark`;
  const activitySection = await createActivitySection(labels);
  const sidebar = createElement(
    ".sidebar",
    createWarningSection(overview),
    !isIndex && clusterSection,
    activitySection,
    createProblemSection(overview),
  );
  const hasEstimates = overview.audited_s > 0 || overview.labels.some(({ precision }) => precision);
  const mainColumn = createElement(
    ".sidebar",
    !isDetection && createSearchSection(overview, run),
    isIndex && (clusterSection ?? createElement("p.notice", NO_CLUSTERS_TEXT)),
    (isDetection || (hasEstimates && !isIndex)) && createLabelSection(overview),
  );
  setChildren(
    container,
    createPageHeading(overview, isDetection),
    !overview.finished && createUnfinishedRunNotice(),
    overview.audio_warning && createElement("p.notice", `Warning: ${overview.audio_warning}`),
    overview.needs_manual_export && createStaleExportsNotice(reloadView),
    createElement(isIndex ? ".sidebar" : ".columns", mainColumn, sidebar),
  );
  return { getState: () => ({ clusterCount: container.querySelectorAll(".cluster").length }) };
}
