// JSON values in sessionStorage, which is private to a tab and survives reloads.

export const readSessionValue = (key) => JSON.parse(sessionStorage.getItem(key));

export function writeSessionValue(key, value) {
  sessionStorage.setItem(key, JSON.stringify(value));
}
