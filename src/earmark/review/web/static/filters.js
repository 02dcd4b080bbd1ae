// The Events view's choice of a queue, and its filters.

import { createElement, createField, createSelect, setOptions, validateNumberInput } from "./dom.js";
import { navigateToView } from "./urls.js";

// The keys are the queue names that are stored with the answers.
export const QUEUES = {
  similar: {
    title: "Best matches first",
    description:
      "Sounds like the label's examples and confirmed events, from varied recordings. " +
      "Each answer ranks the rest again.",
    isRankedLive: true,
    emptyText: "No more matches. A label needs one confirmed event before it can be searched for.",
  },
  teach: {
    title: "Most uncertain first",
    description:
      "Active learning: for each label, the candidates whose answer is least predictable.",
  },
  sample: {
    title: "Stratified by confidence",
    description:
      "Evenly from low to high confidence. About 30 answers determine a label's threshold.",
  },
  presence: {
    title: "Confirm presence",
    description:
      "The most confident event of each site, day and label. After a rejection, the next follows.",
  },
  surest: {
    title: "Highest confidence first",
    description: "The events, by decreasing confidence.",
  },
  answered: {
    title: "Already answered",
    description: "The latest first. A new answer replaces the old one.",
    includesAnswered: true,
  },
  members: {
    title: "One cluster",
    description:
      "The examples, then the other members. Reject outliers before you name the cluster.",
    includesAnswered: true,
  },
};

const CONFIDENCE_RANGE_MESSAGE = "A confidence is a number from 0 to 1, such as 0.5.";
const CONFIDENCE_ORDER_MESSAGE = "The minimum confidence must not exceed the maximum.";

function createQueueSelect(selectedName, onChange) {
  const options = Object.entries(QUEUES)
    .filter(([name]) => name !== "members" || selectedName === name)
    .map(([name, { title }]) => [name, title]);
  return createSelect("queue", options, selectedName, onChange);
}

/**
 * Create the controls. They stay in place while the queue changes, and so keep the focus.
 * @param {Object<string, string>} parameters The initial fields of `QueueRequest`.
 * @param {{labels: string[], searchLabels: string[]}} labelLists The second is for "similar".
 * @param {function()} onChange
 * @returns {{fields: HTMLElement[], readFilters: function(): {query: Object, message: string}}}
 *   An invalid confidence is omitted from `query`, and `message` then says what is valid.
 */
export function createFilters(parameters, { labels, searchLabels }, onChange) {
  if (parameters.cluster) {
    const select = createQueueSelect("members", (queue) => navigateToView("events", { queue }));
    const query = { queue: "members", cluster: parameters.cluster };
    return { fields: [createField("Order", select)], readFilters: () => ({ query }) };
  }
  const createInput = (name, properties) =>
    createElement("input", {
      name,
      ...properties,
      value: parameters[name] ?? "",
      oninput: onChange,
    });
  const createConfidenceInput = (name, placeholder, ariaLabel) =>
    createInput(name, { type: "number", min: 0, max: 1, step: 0.05, placeholder, ariaLabel });

  /** A search is for one label at a time. */
  function listLabelOptions() {
    const isSearch = queueSelect.value === "similar";
    const options = (isSearch ? searchLabels : labels).map((label) => [label, label]);
    return isSearch ? options : [["", "All"], ...options];
  }

  const queueSelect = createQueueSelect(parameters.queue, () => {
    setOptions(labelSelect, listLabelOptions(), labelSelect.value);
    onChange();
  });
  const labelSelect = createSelect("label", listLabelOptions(), parameters.label, onChange);
  const filenameInput = createInput("filename", { type: "search", placeholder: "Part of a name" });
  const minInput = createConfidenceInput("min_confidence", "from 0", "Minimum confidence");
  const maxInput = createConfidenceInput("max_confidence", "to 1", "Maximum confidence");

  function readFilters() {
    const validInputs = [minInput, maxInput].filter(validateNumberInput);
    const controls = [queueSelect, labelSelect, filenameInput, ...validInputs];
    const query = Object.fromEntries(
      controls.filter(({ value }) => value).map(({ name, value }) => [name, value]),
    );
    labelSelect.title = labelSelect.value;
    if (validInputs.length < 2) return { query, message: CONFIDENCE_RANGE_MESSAGE };
    const isReversed = Number(query.min_confidence) > Number(query.max_confidence);
    return { query, message: isReversed ? CONFIDENCE_ORDER_MESSAGE : "" };
  }

  const fields = [
    createField("Order", queueSelect),
    createField("Label", labelSelect),
    createField("File", filenameInput),
    createField("Confidence", createElement(".range-inputs", minInput, maxInput)),
  ];
  return { fields, readFilters };
}
