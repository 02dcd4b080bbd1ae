// Clamping and formatting of numbers and times.

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const formatNumber = (value) => value.toLocaleString("en");

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** Return, for example, "1 event" or "1,200 events". */
export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Return an ISO 8601 timestamp as "YYYY-MM-DD hh:mm:ss". */
export const formatDateTime = (timestamp) => timestamp.slice(0, 19).replace("T", " ");

/** Join the truthy `fields` with middle dots. */
export const joinFields = (fields) => fields.filter(Boolean).join(" · ");

/** Return a position in a recording as "m:ss.s", or as "h:mm:ss.s" from one hour on. */
export function formatPosition(positionS, decimalCount = 1) {
  const roundedS = Number(positionS.toFixed(decimalCount));
  const minutes = Math.floor(roundedS / 60);
  const seconds = (roundedS - 60 * minutes)
    .toFixed(decimalCount)
    .padStart(decimalCount ? decimalCount + 3 : 2, "0");
  if (minutes < 60) return `${minutes}:${seconds}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}

/** Return a duration in ms, s, min or h, depending on its magnitude. */
export function formatDuration(durationS) {
  if (durationS < 1) return `${Math.round(1000 * durationS)} ms`;
  if (durationS < 120) return `${Number(durationS.toFixed(1))} s`;
  if (durationS < 7200) return `${Math.round(durationS / 60)} min`;
  return `${formatNumber(Number((durationS / 3600).toFixed(1)))} h`;
}
