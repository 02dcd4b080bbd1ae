// Spectrograms, and the playable clip around one event.

import { getResponse } from "./api.js";
import { createElement, positionElement, setStyle } from "./dom.js";
import { getItemHandle, getItemRange } from "./items.js";
import { showError } from "./messages.js";
import { playRange } from "./player.js";

const PLAYBACK_MARGIN_S = 0.3; // before and after the event, in playback time

/** Return a decoded <img>. `parameters` are those of GET api/spectrogram. */
export async function loadSpectrogram(parameters) {
  const response = await getResponse("spectrogram", parameters);
  const src = URL.createObjectURL(await response.blob());
  const image = createElement("img", { src, alt: "Spectrogram", draggable: false });
  await image.decode();
  URL.revokeObjectURL(src);
  return image;
}

export function createFrequencyTicks(ticks) {
  return ticks.map(({ frequency_hz: frequencyHz, height_fraction: heightFraction }) => {
    const text = frequencyHz < 1000 ? `${frequencyHz} Hz` : `${frequencyHz / 1000} kHz`;
    const bottom = `${100 * heightFraction}%`;
    return setStyle(createElement("span.frequency-tick", text), { bottom });
  });
}

/**
 * Create the spectrogram around an event, with the event's range outlined.
 * @param {Object} item A `CardJson`.
 * @returns {{element: HTMLElement, playClip: function(boolean=): Promise<void>}} `playClip` plays
 *   the event, or the whole clip if its argument `withContext` is true.
 */
export function createClip(item, { thumbnail = false } = {}) {
  const clipRange = [item.clip_start_s, item.clip_end_s];
  const [startS, endS] = clipRange;
  const handle = getItemHandle(item);
  const playhead = createElement(".playhead", { hidden: true });
  const slowdownBadge =
    item.slowdown > 1 && createElement("span.badge", `plays ${item.slowdown}× slower`);
  const element = createElement(
    ".clip",
    positionElement(createElement(".event-region"), getItemRange(item), clipRange),
    !thumbnail && [createFrequencyTicks(item.frequency_ticks), slowdownBadge],
    playhead,
  );
  const widthPx = thumbnail ? 160 : 400;
  loadSpectrogram({ handle, start_s: startS, end_s: endS, label: item.label, width_px: widthPx })
    .then((image) => element.prepend(image))
    .catch((error) => {
      element.append(createElement("span.placeholder", "No audio"));
      showError(error);
    });

  function movePlayhead(positionS) {
    positionElement(playhead, [positionS, positionS], clipRange);
    playhead.hidden = positionS === null;
  }

  function playClip(withContext) {
    const [onsetS, offsetS] = getItemRange(item);
    const marginS = withContext ? Infinity : PLAYBACK_MARGIN_S / item.slowdown;
    const range = [Math.max(onsetS - marginS, startS), Math.min(offsetS + marginS, endS)];
    return playRange(handle, range, item.slowdown, movePlayhead);
  }

  return { element, playClip };
}
