// Query strings, and the URL fragments "#view?parameters" that identify views.

/** Encode `parameters`, omitting falsy values except 0. */
export function buildQueryString(parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return new URLSearchParams(entries).toString();
}

export const buildViewUrl = (view, parameters = {}) => `#${view}?${buildQueryString(parameters)}`;

export function navigateToView(view, parameters) {
  location.hash = buildViewUrl(view, parameters);
}

/** Store `parameters` in the URL for a reload, without rendering the view again. */
export function replaceViewUrl(view, parameters) {
  history.replaceState(null, "", buildViewUrl(view, parameters));
}
