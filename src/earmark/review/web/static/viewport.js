// The visible time range of a recording: a spectrogram to zoom and pan, a ruler and a minimap.

import { createFrequencyTicks, loadSpectrogram } from "./clip.js";
import { createElement, positionElement, setChildren, setStyle } from "./dom.js";
import { clamp, formatPosition } from "./format.js";
import { showError } from "./messages.js";

const RULER_INTERVALS_S = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600,
  1800, 3600, 7200, 21600, 86400,
];
const MIN_RULER_SPACING_PX = 90;
const DRAG_THRESHOLD_PX = 3;
const WHEEL_LINE_HEIGHT_PX = 30; // for wheel events whose deltas are not in pixels
const WHEEL_ZOOM_SCALE_PX = 400; // the scroll distance that zooms by a factor of e
const LOAD_DEBOUNCE_MS = 100;

/**
 * Track the pointer from `downEvent` until its release. Positions are fractions of the width of
 * `element`, from 0 to 1.
 * @param {PointerEvent} downEvent
 * @param {HTMLElement} element
 * @param {function(number)} onMove Receives each position once the drag threshold is exceeded.
 * @param {function(number, boolean)} onEnd Receives the last position, and whether it was a drag.
 * @returns {number} The position of `downEvent`.
 */
export function trackDrag(downEvent, element, onMove, onEnd) {
  const { left, width } = element.getBoundingClientRect();
  const getFraction = (event) => clamp((event.clientX - left) / width, 0, 1);
  const listeners = new AbortController();
  const addListener = (type, listener) =>
    addEventListener(type, listener, { signal: listeners.signal });
  let isDrag = false;
  addListener("pointermove", (event) => {
    isDrag ||= Math.abs(event.clientX - downEvent.clientX) > DRAG_THRESHOLD_PX;
    if (isDrag) onMove(getFraction(event));
  });
  addListener("pointerup", (event) => {
    listeners.abort();
    onEnd(getFraction(event), isDrag);
  });
  addListener("pointercancel", () => {
    listeners.abort();
    onEnd(getFraction(downEvent), false);
  });
  return getFraction(downEvent);
}

export class Viewport {
  #recording;
  #onRangeChange;
  #loadRangeData;
  #placeholder = createElement("span.placeholder");
  #minimapWindow = createElement(".minimap-window");
  #image;
  #imageRange;
  #loadTimer;

  /**
   * @param {Object} recording A `RecordingJson`.
   * @param {function()} onRangeChange Called after every change of `range`.
   * @param {function(): Promise<void>} loadRangeData Called once `range` has stopped changing.
   */
  constructor(recording, onRangeChange, loadRangeData) {
    this.#recording = recording;
    this.#onRangeChange = onRangeChange;
    this.#loadRangeData = loadRangeData;
    /** [start, end] in seconds. Each change creates a new array, which identifies stale loads. */
    this.range = [0, recording.duration_s];
    this.element = createElement(
      ".clip.viewport",
      createFrequencyTicks(recording.frequency_ticks),
      this.#placeholder,
    );
    this.element.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    this.ruler = createElement(".ruler");
    this.minimap = this.#createMinimap();
  }

  get durationS() {
    return this.range[1] - this.range[0];
  }

  /** Return the time in seconds at `fraction` of the viewport's width. */
  getTimeAt(fraction) {
    return this.range[0] + fraction * this.durationS;
  }

  containsTime(timeS) {
    return this.range[0] <= timeS && timeS <= this.range[1];
  }

  /** Move the range by `fraction` of its duration. */
  panBy(fraction) {
    this.setRange(this.getTimeAt(fraction), this.durationS);
  }

  /** Multiply the duration by `factor`, around `anchorS` if it is visible, or else the center. */
  zoomBy(factor, anchorS) {
    const durationS = Math.max(this.durationS * factor, this.#recording.min_view_s);
    const fixedS = this.containsTime(anchorS) ? anchorS : this.getTimeAt(0.5);
    this.setRange(fixedS - ((fixedS - this.range[0]) * durationS) / this.durationS, durationS);
  }

  /** Show the requested range, limited to the recording, and schedule loading its contents. */
  setRange(requestedStartS, requestedDurationS) {
    const totalS = this.#recording.duration_s;
    const durationS = Math.min(requestedDurationS, totalS);
    const startS = clamp(requestedStartS, 0, totalS - durationS);
    this.range = [startS, startS + durationS];
    this.#renderRuler(startS, durationS);
    positionElement(this.#minimapWindow, this.range, [0, totalS]);
    if (this.#image) positionElement(this.#image, this.#imageRange, this.range);
    this.#placeholder.textContent = "Loading…";
    this.#onRangeChange();
    clearTimeout(this.#loadTimer);
    const delayMs = this.#image ? LOAD_DEBOUNCE_MS : 0;
    this.#loadTimer = setTimeout(() => this.#loadContents(), delayMs);
  }

  #createMinimap() {
    const { event_histogram: histogram, duration_s: totalS } = this.#recording;
    const maxCount = Math.max(...histogram, 1);
    const bars = histogram.map((count) =>
      setStyle(createElement("i"), { height: `${100 * Math.sqrt(count / maxCount)}%` }),
    );
    const title = "Event density over the whole recording";
    const minimap = createElement(".minimap", { title }, bars, this.#minimapWindow);
    const centerRangeAt = (fraction) =>
      this.setRange(fraction * totalS - this.durationS / 2, this.durationS);
    minimap.onpointerdown = (event) =>
      centerRangeAt(trackDrag(event, minimap, centerRangeAt, centerRangeAt));
    return minimap;
  }

  #handleWheel(event) {
    event.preventDefault();
    const { left, width } = this.element.getBoundingClientRect();
    const unitPx = event.deltaMode ? WHEEL_LINE_HEIGHT_PX : 1;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.panBy((unitPx * (event.deltaX || event.deltaY)) / width);
    } else {
      const factor = Math.exp((unitPx * event.deltaY) / WHEEL_ZOOM_SCALE_PX);
      this.zoomBy(factor, this.getTimeAt((event.clientX - left) / width));
    }
  }

  #renderRuler(startS, durationS) {
    const minIntervalS = (MIN_RULER_SPACING_PX * durationS) / (this.ruler.clientWidth || 1000);
    const intervalS = RULER_INTERVALS_S.find((value) => value > minIntervalS) ?? durationS;
    const decimalCount = Math.max(-Math.floor(Math.log10(intervalS)), 0);
    const endS = startS + durationS * 0.97; // leaves space for the last tick's text
    const ticks = [];
    for (let index = Math.ceil(startS / intervalS); index * intervalS < endS; index++) {
      const timeS = index * intervalS;
      const tick = createElement("span", formatPosition(timeS, decimalCount));
      ticks.push(positionElement(tick, [timeS, timeS], this.range));
    }
    setChildren(this.ruler, ticks);
  }

  async #loadContents() {
    const { range } = this;
    const hasSpectrogram = this.durationS <= this.#recording.max_view_s;
    const parameters = {
      handle: this.#recording.handle,
      start_s: range[0],
      end_s: range[1],
      width_px: clamp(Math.round(this.element.clientWidth * devicePixelRatio), 300, 4000),
    };
    const [{ value: image, reason: imageError }, { reason: dataError }] = await Promise.allSettled([
      hasSpectrogram ? loadSpectrogram(parameters) : undefined,
      this.#loadRangeData(),
    ]);
    if (range !== this.range) return;
    const absenceText = hasSpectrogram ? "No audio" : "Zoom in to see the spectrogram";
    this.#placeholder.textContent = image ? "" : absenceText;
    this.#image?.remove();
    this.#image = image;
    this.#imageRange = range;
    if (image) this.element.prepend(positionElement(image, range, range));
    if (imageError || dataError) showError(imageError ?? dataError);
  }
}
