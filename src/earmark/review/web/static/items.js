// Accessors of a review item (`ItemJson`). A confirmed event overrides the detected one.

const getCurrentEvent = (item) => item.confirmed_event ?? item;

/** Return [onset, offset] in seconds. */
export function getItemRange(item) {
  const event = getCurrentEvent(item);
  return [event.onset_s, event.offset_s];
}

export const getItemLabel = (item) => getCurrentEvent(item).label;

/** Return the handle of the item's recording. */
export const getItemHandle = (item) => item.key[0];

export const getItemId = (item) => JSON.stringify(item.key);
