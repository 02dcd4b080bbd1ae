// The Events view: a queue of events with its filters, answered with the keyboard.

import { getJson } from "./api.js";
import { CardQueue } from "./cards.js";
import { clearUndoCallbacks } from "./changes.js";
import { nameCluster } from "./clusters.js";
import { promptForLabel } from "./dialogs.js";
import {
  createActionBar,
  createAnswerButtons,
  createButton,
  createElement,
  setChildren,
} from "./dom.js";
import { QUEUES, createFilters } from "./filters.js";
import { formatCount } from "./format.js";
import { isPlaying, stopPlayback } from "./player.js";
import { createExamplePanel, createIndexInstructions, findSimilar } from "./similar.js";
import { replaceViewUrl } from "./urls.js";

const AUTOPLAY_STORAGE_KEY = "following"; // in localStorage
const FILTER_DEBOUNCE_MS = 150;

function createAutoplayCheckbox() {
  const checked = localStorage.getItem(AUTOPLAY_STORAGE_KEY) !== "false";
  const checkbox = createElement("input", { type: "checkbox", checked });
  checkbox.onchange = () => localStorage.setItem(AUTOPLAY_STORAGE_KEY, checkbox.checked);
  return checkbox;
}

/** The cluster is loaded beforehand, so that the dialog opens before the user types its name. */
async function createNameButton(clusterId, reloadView) {
  const { clusters } = await getJson("clusters", { first_cluster_id: clusterId, max_count: 1 });
  return clusters.map((cluster) =>
    createButton(`Name cluster ${clusterId}`, () => nameCluster(cluster, reloadView), {
      className: "primary",
    }),
  );
}

function selectDefaultQueue({ command, search_labels: searchLabels }) {
  if (command === "detect") return "teach";
  return searchLabels.length ? "similar" : "surest";
}

/** `parameters` are fields of `QueueRequest`, or `example`: the key to find similar sounds for. */
export async function renderGrid(container, parameters, { reloadView }) {
  const exampleKey = parameters.example && JSON.parse(parameters.example);
  const [run, labels, nameButton, examplePanel] = await Promise.all([
    getJson("run"),
    getJson("labels"),
    parameters.cluster && createNameButton(parameters.cluster, reloadView),
    exampleKey && createExamplePanel(exampleKey),
  ]);
  const { fields, readFilters } = createFilters(
    { queue: selectDefaultQueue(run), ...parameters },
    { labels, searchLabels: run.search_labels },
    handleFilterChange,
  );
  const description = createElement("p");
  const queueContainer = createElement("div");
  const answerCounter = createElement("p.muted");
  const autoplayCheckbox = createAutoplayCheckbox();
  let queue;
  let loadTimer;

  /** Replace the cards at once, so that no key answers a card of the previous filters. */
  function replaceQueue() {
    const { query, message } = exampleKey
      ? { query: { queue: "similar", example_keys: [exampleKey] } }
      : readFilters();
    description.className = message ? "field-error" : "muted";
    setChildren(description, message || QUEUES[query.queue].description);
    queue?.close();
    queue = new CardQueue(
      query,
      () => autoplayCheckbox.checked,
      (answerCount) => setChildren(answerCounter, `${formatCount(answerCount, "answer")} here`),
    );
    const lacksIndex = query.queue === "similar" && run.index_command;
    if (lacksIndex) queue.close();
    setChildren(
      queueContainer,
      lacksIndex ? createIndexInstructions(run.index_command, reloadView) : queue.element,
    );
    setChildren(answerCounter);
    return query;
  }

  function handleFilterChange() {
    stopPlayback();
    clearUndoCallbacks();
    replaceViewUrl("events", replaceQueue());
    clearTimeout(loadTimer);
    loadTimer = setTimeout(() => queue.loadNextPage(), FILTER_DEBOUNCE_MS);
  }

  async function relabelSelectedCard() {
    const card = queue.selectedCard;
    const label = card && (await promptForLabel("Choose the correct label"));
    if (label) await queue.submitAnswer(card, "yes", label);
  }

  function findSimilarToSelectedCard() {
    const card = queue.selectedCard;
    return findSimilar(card?.item, (label) => queue.submitAnswer(card, "yes", label));
  }

  function togglePlayback(event) {
    if (isPlaying()) stopPlayback();
    else queue.selectedCard?.playClip(event.shiftKey);
  }

  function openTimeline() {
    if (queue.selectedCard) location.hash = queue.selectedCard.timelineUrl;
  }

  const shortcuts = {
    " ": togglePlayback,
    y: () => queue.submitAnswer(queue.selectedCard, "yes"),
    n: () => queue.submitAnswer(queue.selectedCard, "no"),
    s: () => queue.submitAnswer(queue.selectedCard, "skip"),
    l: relabelSelectedCard,
    f: findSimilarToSelectedCard,
    t: openTimeline,
    ArrowRight: () => queue.moveSelection(1),
    ArrowLeft: () => queue.moveSelection(-1),
    ArrowDown: () => queue.moveSelection(queue.columnCount),
    ArrowUp: () => queue.moveSelection(-queue.columnCount),
  };
  replaceQueue();
  await queue.loadNextPage();
  setChildren(
    container,
    examplePanel || createElement(".filters", fields, nameButton, description),
    queueContainer,
    createActionBar(
      answerCounter,
      createButton("Play", togglePlayback, { shortcut: "Space" }),
      createAnswerButtons(shortcuts),
      createButton("Timeline", openTimeline, { shortcut: "T" }),
      createElement("label.checkbox", autoplayCheckbox, "Autoplay"),
    ),
  );
  return { shortcuts };
}
