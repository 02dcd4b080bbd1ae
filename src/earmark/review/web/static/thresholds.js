// The Thresholds view: each label's proposed threshold for a target precision.

import { getJson } from "./api.js";
import { saveChange } from "./changes.js";
import {
  createButton,
  createElement,
  createEstimate,
  createField,
  createTable,
  setChildren,
  validateNumberInput,
} from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { showToast } from "./messages.js";
import { buildViewUrl, replaceViewUrl } from "./urls.js";

const DEFAULT_PERCENT = 90;
const HEADINGS = [
  "Label",
  "Answers",
  "Current",
  "Detections",
  "Proposed",
  "Detections",
  "Precision",
  "",
];
const EXPLANATION =
  "The lowest threshold that reaches the target precision with 80% probability. " +
  "Detections are counted before your answers. Select a label to review a sample of them.";

/** A row is a `LabelMetricsJson` with its `proposal`, if the label has answers. */
const hasProposal = ({ proposal }) => Boolean(proposal) && proposal.threshold !== null;
const isUnapplied = (row) => hasProposal(row) && row.proposal.threshold !== row.threshold;

function describeProposals(rows) {
  if (rows.length > 1) return `Use ${formatCount(rows.length, "threshold")}`;
  return `Use threshold ${rows[0].proposal.threshold.toFixed(2)} for ${rows[0].label}`;
}

function createProposalCells(row, applyProposals) {
  const { proposal } = row;
  if (!hasProposal(row)) {
    const needsAnswers = !proposal || proposal.missing_answer_count > 0;
    const reason = needsAnswers ? "Needs more answers" : "Target not reached yet";
    return ["", "", createElement("span.muted", reason), ""];
  }
  return [
    createElement("strong", proposal.threshold.toFixed(2)),
    formatNumber(proposal.event_count),
    createEstimate(proposal.precision),
    isUnapplied(row)
      ? createButton("Use", () => applyProposals([row]))
      : createElement("span.yes", "In use"),
  ];
}

function createLabelCells({
  label,
  threshold,
  event_count: eventCount,
  answer_count: answerCount,
}) {
  return [
    createElement("a", { href: buildViewUrl("events", { queue: "sample", label }) }, label),
    formatNumber(answerCount),
    threshold.toFixed(2),
    formatNumber(eventCount),
  ];
}

async function loadRows(percent) {
  const [overview, proposals] = await Promise.all([
    getJson("overview"),
    getJson("thresholds", { precision: percent / 100 }),
  ]);
  const proposalsByLabel = new Map(proposals.map((proposal) => [proposal.label, proposal]));
  return overview.labels.map((row) => ({ ...row, proposal: proposalsByLabel.get(row.label) }));
}

export async function renderThresholds(container, { percent }, { reloadView }) {
  const table = createElement("div");
  const useAllButton = createButton("Use all", undefined, { className: "primary" });
  const targetInput = createElement("input", {
    name: "percent",
    type: "number",
    required: true,
    min: 1,
    max: 100,
    value: percent ?? DEFAULT_PERCENT,
    oninput: renderTable,
  });

  /** Until the table is rendered again, its proposals are out of date. */
  function disableButtons() {
    for (const button of [useAllButton, ...table.querySelectorAll("button")])
      button.disabled = true;
  }

  async function applyProposals(rows) {
    disableButtons();
    const mapByLabel = (getValue) => Object.fromEntries(rows.map((r) => [r.label, getValue(r)]));
    await saveChange("thresholds", {
      description: describeProposals(rows),
      getBody: () => ({ thresholds: mapByLabel((row) => row.proposal.threshold) }),
      thresholdChanges: mapByLabel((row) => [row.threshold, row.proposal.threshold]),
    }).finally(reloadView);
    showToast(`The tables now use ${formatCount(rows.length, "new threshold")}`);
  }

  async function renderTable() {
    const { value } = targetInput;
    disableButtons();
    if (!validateNumberInput(targetInput)) {
      setChildren(table, createElement("p.field-error", "Enter a percentage from 1 to 100."));
      return;
    }
    if (container.isConnected) replaceViewUrl("thresholds", { percent: value });
    const rows = await loadRows(value);
    if (value !== targetInput.value) return; // a later input superseded this one
    const createCells = (row) => [createLabelCells(row), createProposalCells(row, applyProposals)];
    setChildren(
      table,
      createTable(
        HEADINGS,
        rows.map((row) => createCells(row).flat()),
      ),
    );
    useAllButton.disabled = !rows.some(isUnapplied);
    useAllButton.onclick = () => applyProposals(rows.filter(isUnapplied));
  }

  await renderTable();
  const controls = createElement(
    ".filters",
    createField("Target precision, %", targetInput),
    useAllButton,
  );
  setChildren(
    container,
    createElement(
      "section.narrow",
      createElement(".section-heading", createElement("h2", "Thresholds"), controls),
      createElement("p.muted", EXPLANATION),
      table,
    ),
  );
}
