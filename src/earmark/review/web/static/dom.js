// DOM construction. Strings are always inserted as text nodes, never parsed as HTML.

import { formatPercent } from "./format.js";

/** @typedef {[number, number]} Range A start and an end; in seconds unless stated otherwise. */

/**
 * Create an element.
 * @param {string} selector A tag and classes, such as "p.muted". The default tag is "div".
 * @param {...*} contents An optional plain object of properties, then children for `setChildren`.
 */
export function createElement(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (contents[0]?.constructor === Object) Object.assign(element, contents.shift());
  return setChildren(element, ...contents);
}

/** Replace the children of `element`. Arrays are flattened; falsy values except 0 are omitted. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function setStyle(element, style) {
  Object.assign(element.style, style);
  return element;
}

/**
 * Set the left edge and width of `element` so that it covers `range`.
 * @param {HTMLElement} element
 * @param {Range} range
 * @param {Range} parentRange The range that the full width of its parent represents.
 */
export function positionElement(element, [start, end], [parentStart, parentEnd]) {
  const toPercentage = (length) => `${(100 * length) / (parentEnd - parentStart)}%`;
  return setStyle(element, {
    left: toPercentage(start - parentStart),
    width: toPercentage(end - start),
  });
}

/** A button with a `shortcut` takes no focus, because Space would then press it again. */
export function createButton(text, onClick, { shortcut, className } = {}) {
  const preventFocus = (event) => event.preventDefault();
  return createElement(
    className ? `button.${className}` : "button",
    { type: "button", onclick: onClick, onmousedown: shortcut ? preventFocus : null },
    text,
    shortcut && createElement("kbd", shortcut),
  );
}

/** Return the buttons of the answer keys in `shortcuts`. */
export function createAnswerButtons(shortcuts) {
  return [
    createButton("Yes", shortcuts.y, { shortcut: "Y", className: "yes" }),
    createButton("No", shortcuts.n, { shortcut: "N", className: "no" }),
    createButton("Skip", shortcuts.s, { shortcut: "S" }),
    createButton("Other label", shortcuts.l, { shortcut: "L" }),
    createButton("Find similar", shortcuts.f, { shortcut: "F" }),
  ];
}

export function createField(caption, control) {
  return createElement("label.field", createElement("span", caption), control);
}

/** Show a shell command, which one click selects. */
export const createCommand = (command) => createElement("code.command", command);

/** Create an element whose text may be truncated, with the whole `text` as its tooltip. */
export function createTruncatedText(selector, text, ...suffix) {
  return createElement(selector, { title: text }, text, suffix);
}

/** Create a mark with a label's `warning` as its tooltip, or nothing if `warning` is empty. */
export function createWarningMark(warning) {
  const properties = { title: warning, role: "img", ariaLabel: `Warning: ${warning}` };
  return warning && createElement("span.warning-mark", properties, "!");
}

/** Create a bar of `controls` below a `status` line, so that no text can move a button. */
export function createActionBar(status, ...controls) {
  return createElement(".action-bar", status, createElement(".button-row", controls));
}

/** `entries` has [CSS selector of a swatch, text] pairs. */
export function createLegend(entries) {
  return createElement(
    ".legend",
    entries.map(([selector, text]) => createElement("span", createElement(selector), text)),
  );
}

/** Replace the options of `select` by `options`, which has [value, text] pairs. */
export function setOptions(select, options, selectedValue) {
  const createOption = ([value, text]) =>
    createElement("option", { value, selected: value === selectedValue }, text);
  return setChildren(select, options.map(createOption));
}

/** `options` has [value, text] pairs. `onChange` receives the selected value as a string. */
export function createSelect(name, options, selectedValue, onChange) {
  const select = setOptions(createElement("select", { name }), options, selectedValue);
  // After a choice with the pointer, shortcuts work again. A typed name must not reach them.
  let isTyping = false;
  select.onkeydown = () => {
    isTyping = true;
  };
  select.onpointerdown = () => {
    isTyping = false;
  };
  select.onchange = () => {
    if (!isTyping) select.blur();
    onChange(select.value);
  };
  return select;
}

/** Return whether a number `input` meets its constraints, except `step`, and mark it if not. */
export function validateNumberInput(input) {
  const { badInput, rangeOverflow, rangeUnderflow, valueMissing } = input.validity;
  const isValid = !(badInput || rangeOverflow || rangeUnderflow || valueMissing);
  input.ariaInvalid = String(!isValid);
  return isValid;
}

export function createTable(headings, rows) {
  const createRow = (cellTag, cells) =>
    createElement(
      "tr",
      cells.map((cell) => createElement(cellTag, cell)),
    );
  const head = createElement("thead", createRow("th", headings));
  const body = createElement(
    "tbody",
    rows.map((cells) => createRow("td", cells)),
  );
  return createElement(".scroll-container", createElement("table", head, body));
}

/**
 * Show a proportion and its 95% interval as a bar and as text.
 * @param {?{low: number, value: number, high: number}} estimate
 */
export function createEstimate(estimate) {
  if (!estimate) return createElement("span.muted", "–");
  const { low, value, high } = estimate;
  const bar = createElement(
    ".interval-bar",
    positionElement(createElement("i"), [low, high], [0, 1]),
    positionElement(createElement("b"), [value, value], [0, 1]),
  );
  const intervalText =
    low === high ? "exact" : `${Math.round(100 * low)}–${Math.round(100 * high)}`;
  return createElement(
    ".estimate",
    bar,
    createElement("strong", formatPercent(value)),
    createElement("span.muted", intervalText),
  );
}
