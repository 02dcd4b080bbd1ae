// The timeline of one recording: playback, correction of event boundaries, and adding events.

import { getJson, postJson } from "./api.js";
import { enqueueTask, saveAnswer, saveChange } from "./changes.js";
import { promptForLabel } from "./dialogs.js";
import {
  createActionBar,
  createAnswerButtons,
  createButton,
  createElement,
  createField,
  createSelect,
  positionElement,
  setChildren,
} from "./dom.js";
import { formatDateTime, formatDuration, formatPosition, joinFields } from "./format.js";
import { getItemId, getItemRange } from "./items.js";
import { createLaneLegend, createLanes, describeItem } from "./lanes.js";
import { showToast } from "./messages.js";
import { isPlaying, playRange, stopPlayback } from "./player.js";
import { findSimilar } from "./similar.js";
import { Viewport, trackDrag } from "./viewport.js";

const PLAYBACK_MARGIN_S = 0.2; // before and after a selected event, in playback time
const END_TOLERANCE_S = 0.1; // a cursor this close to the end of a range counts as at its end
const DEFAULT_VIEW_S = 60;
const PAN_FRACTION = 0.8; // of the visible duration, per key press
const SLOWDOWNS = [1, 2, 5, 10, 20];
const USAGE_HINT =
  "Scroll to zoom, with Shift to pan. Drag across a sound to add it, and press F to find more. " +
  "Select an event (← →) to drag its edges.";

function compareItems(first, second) {
  const onsetDifferenceS = getItemRange(first)[0] - getItemRange(second)[0];
  return onsetDifferenceS || first.label.localeCompare(second.label);
}

/** Return the start and duration that show `eventRange`, `auditRange` or the recording's start. */
function computeInitialView(recording, eventRange, auditRange) {
  const [startS, endS] = auditRange ??
    eventRange ?? [0, Math.min(recording.duration_s, DEFAULT_VIEW_S)];
  const preferredS = eventRange
    ? Math.max(3 * (endS - startS), 30 * recording.min_view_s)
    : (endS - startS) * (auditRange ? 1.04 : 1);
  const durationS = Math.min(preferredS, recording.max_view_s);
  return [durationS < preferredS ? startS : (startS + endS - durationS) / 2, durationS];
}

function createTitle(recording) {
  const details = [
    formatDuration(recording.duration_s),
    recording.start_time && formatDateTime(recording.start_time),
    recording.problem,
  ];
  return createElement(
    "div",
    createElement("h1.filename", recording.filename),
    createElement("p.muted", joinFields(details)),
  );
}

/**
 * A `ViewRenderer`. Its `parameters` are the recording's `handle` and, to select an event, its
 * `onset_s`, `offset_s` and `label`. With `is_hit`, that event is from the queue "similar".
 * @param {Object} [audit] For the Minutes view: the `range` in seconds, outside which the
 *   spectrogram is dimmed; a `notice` above the timeline; `controls` for the action bar; and
 *   `playedRanges`, a `PlayedRanges` that playback extends.
 */
export async function renderTimeline(container, parameters, { savedState }, audit) {
  const { handle } = parameters;
  const auditRange = audit?.range;
  const linkedRange = parameters.onset_s
    ? [Number(parameters.onset_s), Number(parameters.offset_s)]
    : undefined;
  const queue = audit ? "minutes" : "timeline";
  const recording = await getJson("recording", { handle });
  const hitKey = parameters.is_hit && [handle, ...linkedRange, parameters.label];
  // The server has no such hit after a restart.
  const [hit] = hitKey ? await postJson("items", { keys: [hitKey] }).catch(() => []) : [];
  const viewport = new Viewport(recording, renderEvents, loadEvents);
  const overlay = createElement(".overlay");
  const playhead = createElement(".playhead");
  const lanes = createElement(".lanes");
  const statusText = createElement("p.muted");
  const belowThresholdCheckbox = createElement("input", {
    type: "checkbox",
    checked: Boolean(savedState?.showsBelowThreshold),
  });
  let items = [];
  let loadedRange; // the viewport's range for which `items` was loaded
  let omittedCount = 0;
  let pendingSaveCount = 0;
  let selectedId = savedState?.selectedId;
  let draggedRange;
  let slowdown = savedState?.slowdown ?? recording.slowdown;
  let cursorS = savedState?.cursorS ?? linkedRange?.[0] ?? auditRange?.[0] ?? 0;
  let isLinkedItemPending = Boolean(parameters.label) && !savedState;

  const getSelectedItem = () => items.find((item) => getItemId(item) === selectedId);
  const isLinkedItem = (item) =>
    item.label === parameters.label && getItemRange(item)[0] === linkedRange?.[0];
  const positionInViewport = (element, range) => positionElement(element, range, viewport.range);
  const movePlayhead = (timeS) => positionInViewport(playhead, [timeS, timeS]);

  /** The request is queued behind pending changes, so that it never overwrites their results. */
  function loadEvents() {
    const { range } = viewport;
    return enqueueTask(() => range === viewport.range && fetchEvents(range));
  }

  async function fetchEvents(range) {
    const response = await getJson("events", {
      handle,
      start_s: range[0],
      end_s: range[1],
      min_confidence: belowThresholdCheckbox.checked ? 0 : undefined,
    });
    // Queued answers refer to the existing objects, so those are updated in place.
    const itemsById = new Map(items.map((item) => [getItemId(item), item]));
    const isHitListed = !hit || response.events.some((item) => getItemId(item) === getItemId(hit));
    items = [...response.events, ...(isHitListed ? [] : [{ slowdown: 1, ...hit }])]
      .map((item) => Object.assign(itemsById.get(getItemId(item)) ?? {}, item))
      .sort(compareItems);
    loadedRange = range;
    omittedCount = response.omitted_count;
    if (isLinkedItemPending) {
      const linkedItem = items.find(isLinkedItem);
      if (!linkedItem && !belowThresholdCheckbox.checked) {
        belowThresholdCheckbox.checked = true;
        await fetchEvents(range);
        return;
      }
      if (linkedItem) selectedId = getItemId(linkedItem);
      isLinkedItemPending = false;
    }
    renderEvents();
  }

  function renderEvents() {
    const selectedItem = getSelectedItem();
    renderOverlay(selectedItem);
    movePlayhead(cursorS);
    const isLoading = loadedRange !== viewport.range;
    const laneOptions = { selectedItem, isLoading, omittedCount, onSelect: selectAndPlayItem };
    setChildren(lanes, createLanes(items, viewport.range, laneOptions));
    const fields = [selectedItem && describeItem(selectedItem), pendingSaveCount && "saving…"];
    statusText.title = statusText.textContent = joinFields(fields);
    for (const button of answerButtons) button.disabled = !selectedItem;
  }

  function renderOverlay(selectedItem) {
    const createRegion = (selector, range) => positionInViewport(createElement(selector), range);
    const eventRange = draggedRange ?? (selectedItem && getItemRange(selectedItem));
    const eventRegion = eventRange && createRegion(".event-region", eventRange);
    eventRegion?.classList.toggle("unsaved", Boolean(draggedRange));
    if (selectedItem && !draggedRange)
      eventRegion.append(createResizeHandle(0), createResizeHandle(1));
    const dimmedRegions = auditRange && [
      createRegion(".dimmed-region", [0, auditRange[0]]),
      createRegion(".dimmed-region", [auditRange[1], recording.duration_s]),
    ];
    setChildren(
      overlay,
      dimmedRegions,
      audit?.playedRanges.renderStrip(viewport.range),
      eventRegion,
    );
  }

  /** `edgeIndex` is 0 for the selected event's onset and 1 for its offset. */
  function createResizeHandle(edgeIndex) {
    return createElement(".resize-handle", {
      onpointerdown: (event) => startResizeDrag(event, edgeIndex),
    });
  }

  function selectAndPlayItem(item) {
    const [onsetS, offsetS] = getItemRange(item);
    const itemSlowdown = Math.max(slowdown, item.slowdown);
    const marginS = PLAYBACK_MARGIN_S / itemSlowdown;
    selectedId = getItemId(item);
    cursorS = onsetS;
    renderEvents();
    const range = [
      Math.max(onsetS - marginS, 0),
      Math.min(offsetS + marginS, recording.duration_s),
    ];
    startPlayback(range, itemSlowdown, (positionS) => movePlayhead(positionS ?? cursorS));
  }

  function startPlayback(range, playbackSlowdown, onPosition) {
    playRange(handle, range, playbackSlowdown, (positionS) => {
      if (positionS !== null) audit?.playedRanges.addRange([range[0], positionS]);
      onPosition(positionS);
    });
  }

  /** Select the next (`direction` 1) or previous (-1) event, or pan if none is in view. */
  function selectAdjacentItem(direction) {
    const selectedIndex = items.indexOf(getSelectedItem());
    const cursorIndex = items.filter((item) => getItemRange(item)[0] < cursorS).length;
    const indexFromCursor = direction < 0 ? cursorIndex - 1 : cursorIndex;
    const item = items[selectedIndex < 0 ? indexFromCursor : selectedIndex + direction];
    if (item) selectAndPlayItem(item);
    else viewport.panBy(PAN_FRACTION * direction);
  }

  /** Return the end of `auditRange` if the cursor is before it, or else the recording's end. */
  function getPlaybackEndS() {
    const stopsAtAuditEnd = auditRange && cursorS < auditRange[1] - END_TOLERANCE_S;
    return stopsAtAuditEnd ? auditRange[1] : recording.duration_s;
  }

  /** Move the cursor with playback, and page the viewport when the cursor leaves it. */
  function followPlayback(positionS) {
    if (positionS !== null) {
      const viewEndS = viewport.range[1];
      if (positionS > viewEndS && cursorS <= viewEndS)
        viewport.setRange(positionS, viewport.durationS);
      cursorS = positionS;
    }
    movePlayhead(cursorS);
  }

  function togglePlayback() {
    if (isPlaying()) {
      stopPlayback();
      return;
    }
    const canResume =
      viewport.containsTime(cursorS) && cursorS < getPlaybackEndS() - END_TOLERANCE_S;
    if (!canResume) cursorS = viewport.range[0];
    startPlayback([cursorS, getPlaybackEndS()], slowdown, followPlayback);
  }

  /** Show a change as unsaved until `pendingResponse` settles, and then show what is stored. */
  async function trackSave(pendingResponse) {
    const savedRange = draggedRange;
    pendingSaveCount++;
    renderEvents();
    try {
      const item = await pendingResponse;
      if (item.overridden) showToast("A longer event with this label already covers it");
      await loadEvents();
    } finally {
      pendingSaveCount--;
      if (draggedRange === savedRange) draggedRange = undefined;
      renderEvents();
    }
  }

  /** Answer `item`, optionally with a `correction` of its `range` or `label`. */
  async function submitAnswer(item, verdict, correction) {
    if (!item) return;
    await trackSave(saveAnswer(item, verdict, { ...correction, queue, onUndo: loadEvents }));
  }

  /** Add an event, and select it unless the selection changes before the response arrives. */
  function addEvent([onsetS, offsetS], label) {
    selectedId = undefined;
    return trackSave(
      saveChange("events", {
        description: `Add ${label} at ${formatPosition(onsetS)}`,
        getBody: () => ({ key: [handle, onsetS, offsetS, label], queue }),
        onSaved(item) {
          selectedId ??= getItemId(item);
        },
        onUndo: loadEvents,
      }),
    );
  }

  async function relabelSelectedItem() {
    const item = getSelectedItem();
    const label = item && (await promptForLabel("Choose the correct label"));
    if (label) await submitAnswer(item, "yes", { label });
  }

  function findSimilarToSelectedItem() {
    const item = getSelectedItem();
    return findSimilar(item, (label) => submitAnswer(item, "yes", { label }));
  }

  /** Return the sorted range between `anchorS` and `fraction` of the viewport's width. */
  function getDragRange(anchorS, fraction) {
    return [anchorS, viewport.getTimeAt(fraction)].sort((a, b) => a - b);
  }

  function setDraggedRange(range) {
    draggedRange = range;
    renderEvents();
  }

  function startResizeDrag(downEvent, edgeIndex) {
    downEvent.stopPropagation();
    if (downEvent.button) return;
    stopPlayback();
    const item = getSelectedItem();
    const anchorS = getItemRange(item)[1 - edgeIndex];
    const handleMove = (fraction) => setDraggedRange(getDragRange(anchorS, fraction));
    function handleEnd(fraction, isDrag) {
      if (isDrag) submitAnswer(item, "yes", { range: getDragRange(anchorS, fraction) });
      else setDraggedRange(undefined);
    }
    trackDrag(downEvent, viewport.element, handleMove, handleEnd);
  }

  /** A drag adds an event. A click, or a cancelled dialog, moves the cursor. */
  function startViewportDrag(downEvent) {
    if (downEvent.button) return;
    stopPlayback(); // it would page the viewport during the drag
    const anchorS = viewport.getTimeAt(
      trackDrag(downEvent, viewport.element, handleMove, handleEnd),
    );
    function handleMove(fraction) {
      setDraggedRange(getDragRange(anchorS, fraction));
    }
    async function handleEnd(fraction, isDrag) {
      const range = getDragRange(anchorS, fraction);
      const label = isDrag && (await promptForLabel("Add an event"));
      if (label) {
        await addEvent(range, label);
        return;
      }
      selectedId = undefined;
      cursorS = range[0];
      setDraggedRange(undefined);
    }
  }

  function handleArrowKey(event, direction) {
    if (event.shiftKey) viewport.panBy(PAN_FRACTION * direction);
    else selectAdjacentItem(direction);
  }

  const zoomIn = () => viewport.zoomBy(0.5, cursorS);
  const zoomOut = () => viewport.zoomBy(2, cursorS);
  const zoomToFit = () => viewport.setRange(0, recording.duration_s);
  const shortcuts = {
    " ": togglePlayback,
    y: () => submitAnswer(getSelectedItem(), "yes"),
    n: () => submitAnswer(getSelectedItem(), "no"),
    s: () => submitAnswer(getSelectedItem(), "skip"),
    l: relabelSelectedItem,
    f: findSimilarToSelectedItem,
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: zoomToFit,
    ArrowRight: (event) => handleArrowKey(event, 1),
    ArrowLeft: (event) => handleArrowKey(event, -1),
  };
  const answerButtons = createAnswerButtons(shortcuts);
  const speedOptions = SLOWDOWNS.map((factor) => [
    factor,
    factor > 1 ? `${factor}× slower` : "As recorded",
  ]);
  const speedSelect = createSelect("speed", speedOptions, slowdown, (value) => {
    slowdown = Number(value);
  });
  belowThresholdCheckbox.onchange = loadEvents;
  viewport.element.onpointerdown = startViewportDrag;
  viewport.element.append(overlay, playhead);
  setChildren(
    container,
    createElement(
      ".page-heading",
      createTitle(recording),
      createElement(
        ".filters",
        createElement("label.checkbox", belowThresholdCheckbox, "Below threshold"),
        createField("Speed", speedSelect),
        createButton("In", zoomIn, { shortcut: "+", className: "repeatable" }),
        createButton("Out", zoomOut, { shortcut: "−", className: "repeatable" }),
        createButton("All", zoomToFit, { shortcut: "0" }),
      ),
    ),
    audit && createElement("p.notice", audit.notice),
    createElement(
      ".timeline",
      createElement(".time-axis-column", viewport.minimap, viewport.element, viewport.ruler),
      lanes,
    ),
    createLaneLegend(),
    createElement("p.muted", USAGE_HINT),
    createActionBar(
      statusText,
      createButton("Play", togglePlayback, { shortcut: "Space" }),
      answerButtons,
      audit?.controls,
    ),
  );
  viewport.setRange(
    ...(savedState?.view ?? computeInitialView(recording, linkedRange, auditRange)),
  );
  const getState = () => ({
    view: [viewport.range[0], viewport.durationS],
    cursorS,
    selectedId,
    slowdown,
    showsBelowThreshold: belowThresholdCheckbox.checked,
  });
  return { shortcuts, getState };
}
