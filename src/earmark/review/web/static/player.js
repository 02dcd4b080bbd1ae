// Audio playback. Samples are fetched in chunks, so a range of any duration starts immediately.

import { getResponse } from "./api.js";

const SAMPLE_RATE_HZ = 48000; // of GET api/audio
const CHUNK_DURATION_S = 15; // in playback time
const MIN_CHUNK_S = 1e-3; // in the recording's time
const SCHEDULING_LATENCY_S = 0.02;
// Field recordings are quiet, so playback is normalized to the highest peak so far.
const TARGET_PEAK = 0.7;
const MAX_GAIN = 300;

let audioContext;
let activePlayback;

export const isPlaying = () => Boolean(activePlayback);

export function stopPlayback() {
  const playback = activePlayback;
  activePlayback = undefined;
  playback?.gainNode.disconnect();
  playback?.onPosition(null);
}

async function fetchSamples(handle, startS, endS, slowdown) {
  const response = await getResponse("audio", { handle, start_s: startS, end_s: endS, slowdown });
  return new Float32Array(await response.arrayBuffer());
}

function createSourceNode(samples) {
  const buffer = audioContext.createBuffer(1, samples.length, SAMPLE_RATE_HZ);
  const source = new AudioBufferSourceNode(audioContext, { buffer });
  source.buffer.copyToChannel(samples, 0);
  return source;
}

function waitUntil(contextTimeS) {
  return new Promise((resolve) => {
    setTimeout(resolve, 1000 * (contextTimeS - audioContext.currentTime));
  });
}

/**
 * Stop any other playback, and play a range of a recording.
 * @param {string} handle Identifies the recording.
 * @param {[number, number]} range The start and end in seconds.
 * @param {number} slowdown The factor by which playback is slower than real time.
 * @param {function(?number)} onPosition Receives the position in the recording, in seconds, on
 *   every animation frame, and null when playback stops.
 */
export async function playRange(handle, [startS, endS], slowdown, onPosition) {
  stopPlayback();
  audioContext ??= new AudioContext({ sampleRate: SAMPLE_RATE_HZ });
  audioContext.resume();
  const playback = { gainNode: audioContext.createGain(), onPosition };
  playback.gainNode.connect(audioContext.destination);
  activePlayback = playback;
  const isActive = () => activePlayback === playback;
  const chunkS = CHUNK_DURATION_S / slowdown;
  let originS; // the context time that corresponds to `startS`; a late chunk postpones it
  let loadedEndS = startS; // the position never passes the audio that has arrived
  let peak = TARGET_PEAK / MAX_GAIN;

  function reportPosition() {
    if (!isActive()) return;
    const elapsedS = Math.max(audioContext.currentTime - originS, 0) / slowdown;
    const positionS = Math.min(startS + elapsedS, loadedEndS);
    onPosition(positionS);
    if (positionS < endS - MIN_CHUNK_S) requestAnimationFrame(reportPosition);
    else stopPlayback();
  }

  /** Schedule `samples` to play `delayS` after the origin, and return that context time. */
  function scheduleChunk(samples, delayS) {
    const source = createSourceNode(samples);
    source.connect(playback.gainNode);
    const earliestS = audioContext.currentTime + SCHEDULING_LATENCY_S;
    const scheduledS = Math.max((originS ?? -Infinity) + delayS, earliestS);
    originS = scheduledS - delayS;
    peak = samples.reduce((max, sample) => Math.max(max, Math.abs(sample)), peak);
    playback.gainNode.gain.setValueAtTime(TARGET_PEAK / peak, scheduledS);
    source.start(scheduledS);
    return scheduledS;
  }

  try {
    while (loadedEndS < endS - MIN_CHUNK_S && isActive()) {
      const chunkStartS = loadedEndS;
      const chunkEndS = Math.min(chunkStartS + chunkS, endS);
      const samples = await fetchSamples(handle, chunkStartS, chunkEndS, slowdown);
      loadedEndS = samples.length ? chunkEndS : endS;
      if (!isActive() || !samples.length) break;
      const scheduledS = scheduleChunk(samples, (chunkStartS - startS) * slowdown);
      if (chunkStartS === startS) reportPosition();
      await waitUntil(scheduledS); // the next chunk is fetched while this one plays
    }
    if (isActive() && originS === undefined) stopPlayback();
  } catch (error) {
    if (isActive()) stopPlayback();
    throw error;
  }
}
