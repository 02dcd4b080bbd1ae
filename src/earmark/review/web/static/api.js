// The client of the HTTP API, whose JSON is defined in ../schemas.py.

import { buildQueryString } from "./urls.js";

const HTTP_FORBIDDEN = 403;

/** A failed request. `kind` is "disconnected", "restarted", "audio-missing" or "refused". */
class ApiError extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

function throwDisconnectedError() {
  throw new ApiError(
    "disconnected",
    "The server is not responding, so nothing can be saved. Start `earmark review` again.",
  );
}

/** Return the `Response`, or throw an `ApiError` whose message is meant for the user. */
async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(throwDisconnectedError);
  if (response.ok) return response;
  if (response.status === HTTP_FORBIDDEN) {
    throw new ApiError(
      "restarted",
      "`earmark review` was restarted and has printed a new address. Paste it here to continue.",
    );
  }
  const body = await response
    .json()
    .catch(() => ({ error: "Internal server error. See earmark's terminal output." }));
  throw new ApiError(body.audio_missing ? "audio-missing" : "refused", body.error);
}

export const getResponse = (path, parameters = {}) =>
  sendRequest(`${path}?${buildQueryString(parameters)}`);

export async function getJson(path, parameters) {
  const response = await getResponse(path, parameters);
  return response.json().catch(throwDisconnectedError);
}

/** `options` are those of `fetch`. */
export async function postJson(path, body = {}, options = {}) {
  const response = await sendRequest(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    ...options,
  });
  return response.json().catch(throwDisconnectedError);
}
