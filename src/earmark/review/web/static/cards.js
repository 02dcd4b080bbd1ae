// One queue of events as a grid of cards, with a selection that answers move along.

import { postJson } from "./api.js";
import { enqueueTask, saveAnswer } from "./changes.js";
import { createClip } from "./clip.js";
import {
  createButton,
  createElement,
  createTruncatedText,
  createWarningMark,
  setChildren,
} from "./dom.js";
import { QUEUES } from "./filters.js";
import { clamp, formatDateTime, formatDuration, formatPosition } from "./format.js";
import { getItemHandle, getItemId, getItemLabel, getItemRange } from "./items.js";
import { stopPlayback } from "./player.js";
import { buildViewUrl } from "./urls.js";

const PAGE_SIZE = 12;
const PREFETCH_DISTANCE = 4; // the next page loads when one of this many last cards is selected
const EMPTY_QUEUE_TEXT = "No candidates to review. Try another order, or a wider filter.";

/** Return the card's short remark, and its tooltip. */
function describeAnswer({ overridden, verdict, remark }) {
  if (overridden) return ["replaced", "Replaced by an answer about an overlapping event"];
  if (verdict === "skip") return ["skipped", remark];
  return [remark && !verdict ? "unconfirmed" : remark, remark ?? ""];
}

/** Create the card of `item`, a `CardJson`. Its `renderBody` shows the current `item`. */
function createCard(item, isHit) {
  const clip = createClip(item);
  const body = createElement(".card-body");
  const element = createElement("article.card", clip.element, body);
  const [onsetS, offsetS] = getItemRange(item);
  const timelineUrl = buildViewUrl("recording", {
    handle: getItemHandle(item),
    onset_s: onsetS,
    offset_s: offsetS,
    label: item.label,
    is_hit: isHit,
  });
  const card = { item, element, timelineUrl, renderBody, playClip: clip.playClip, saveCount: 0 };

  function renderBody() {
    element.dataset.verdict = item.overridden ? "" : (item.verdict ?? "");
    const label = getItemLabel(item);
    const [remark, title] = card.saveCount ? ["saving…", ""] : describeAnswer(item);
    const time = item.clock_time ? formatDateTime(item.clock_time) : formatPosition(onsetS);
    const link = createTruncatedText("a", item.filename);
    setChildren(
      body,
      createElement(
        ".text-row",
        createTruncatedText(
          "strong",
          label,
          label !== item.label && createElement("s", item.label),
        ),
        createElement("span.remark", { title }, remark),
        createWarningMark(item.warning),
        createElement("span", card.confidence?.toFixed(2)),
      ),
      createElement(
        ".text-row.muted",
        Object.assign(link, { href: timelineUrl, tabIndex: -1 }),
        createElement("span", formatDuration(offsetS - onsetS)),
      ),
      createElement(
        ".text-row.muted",
        createTruncatedText("span", item.note || time),
        item.nearest && createTruncatedText("span.nearest", `nearest: ${item.nearest}`),
      ),
    );
  }

  return card;
}

function hasOverlap(first, second) {
  const [onsetS, offsetS] = getItemRange(first);
  const [otherOnsetS, otherOffsetS] = getItemRange(second);
  const hasSameRecording = getItemHandle(first) === getItemHandle(second);
  return hasSameRecording && otherOnsetS < offsetS && otherOffsetS > onsetS;
}

export class CardQueue {
  #query;
  #shouldAutoplay;
  #onAnswerCountChange;
  #grid = createElement(".grid");
  #footer = createElement("p.status-message", "Loading…");
  #cards = [];
  #selectedIndex = 0; // equals the number of cards while the next page loads
  #isPlaybackPending = false; // the selected card is to be played once it has loaded
  #pendingLoad;
  #isRanking = false;
  #isRankingStale = false; // an answer has changed since the last request for a ranking
  #isClosed = false;

  /**
   * @param {Object} query Fields of `QueueRequest`.
   * @param {function(): boolean} shouldAutoplay Whether to play a card when keys select it.
   * @param {function(number)} onAnswerCountChange Receives the number of answered cards.
   */
  constructor(query, shouldAutoplay, onAnswerCountChange) {
    this.#query = query;
    this.#shouldAutoplay = shouldAutoplay;
    this.#onAnswerCountChange = onAnswerCountChange;
    this.element = createElement("div", this.#grid, this.#footer);
  }

  get selectedCard() {
    return this.#cards[this.#selectedIndex];
  }

  get columnCount() {
    return getComputedStyle(this.#grid).gridTemplateColumns.split(" ").length;
  }

  /** Stop loading, because another queue replaces this one. */
  close() {
    this.#isClosed = true;
  }

  /** The request is queued behind pending answers, so that the server's order reflects them. */
  loadNextPage() {
    this.#pendingLoad ??= enqueueTask(() => this.#isClosed || this.#fetchPage()).finally(() => {
      this.#pendingLoad = undefined;
    });
    return this.#pendingLoad;
  }

  moveSelection(indexChange) {
    const index = Math.min(this.#selectedIndex + indexChange, this.#cards.length - 1);
    this.#selectCard(index, this.#shouldAutoplay());
  }

  /**
   * Answer `card`, and select the next one at once, so that the next key applies to the card that
   * the user sees selected. If the answer can't be saved, the selection returns.
   */
  async submitAnswer(card, verdict, label) {
    if (!card) return;
    const index = this.#cards.indexOf(card);
    const onUndo = async () => {
      this.#selectCard(this.#cards.indexOf(card));
      await this.#refreshCards(this.#listCardsOfRecording(card));
      await this.#updateRanking();
    };
    const options = { label, queue: this.#query.queue, onUndo };
    const pendingResponse = saveAnswer(card.item, verdict, options);
    card.saveCount++;
    card.hasBeenAnswered = true;
    card.renderBody();
    this.#selectCard(index + 1, this.#shouldAutoplay());
    try {
      await pendingResponse;
    } catch (error) {
      this.#selectCard(Math.min(index, this.#selectedIndex));
      throw error;
    } finally {
      card.saveCount--;
      this.#renderCards([card]);
    }
    // The answer may override other candidates for the same sound, or release them.
    await this.#refreshCards(
      this.#cards.filter(({ item }) => item !== card.item && hasOverlap(item, card.item)),
    );
    await this.#updateRanking();
  }

  /** Rank again until all answers are included. No task is queued, so no answer waits for this. */
  async #updateRanking() {
    this.#isRankingStale = Boolean(QUEUES[this.#query.queue].isRankedLive);
    if (this.#isRanking) return;
    this.#isRanking = true;
    this.#grid.ariaBusy = "true";
    try {
      while (this.#isRankingStale && !this.#isClosed) {
        this.#isRankingStale = false;
        const body = this.#buildRequest(this.#listReachedCards());
        const items = await postJson("queue", body);
        if (!this.#isClosed) this.#replaceUnreachedCards(items);
      }
    } finally {
      this.#isRanking = false;
      this.#grid.ariaBusy = null;
    }
  }

  /** Return the cards up to the selected one and the last answered one. These never move. */
  #listReachedCards() {
    const lastAnsweredIndex = this.#cards.findLastIndex((card) => card.hasBeenAnswered);
    return this.#cards.slice(0, Math.max(this.#selectedIndex, lastAnsweredIndex) + 1);
  }

  #replaceUnreachedCards(items) {
    const removedCards = this.#cards.splice(this.#listReachedCards().length);
    for (const { element } of removedCards) element.remove();
    this.#appendPage(items, new Map(removedCards.map((card) => [getItemId(card.item), card])));
  }

  #listCardsOfRecording(card) {
    return this.#cards.filter(({ item }) => getItemHandle(item) === getItemHandle(card.item));
  }

  async #refreshCards(cards) {
    if (!cards.length) return;
    await enqueueTask(async () => {
      const storedItems = await postJson("items", { keys: cards.map(({ item }) => item.key) });
      cards.forEach(({ item }, index) => Object.assign(item, storedItems[index]));
    });
    this.#renderCards(cards);
  }

  #renderCards(cards) {
    for (const card of cards) card.renderBody();
    if (this.#isClosed) return;
    this.#onAnswerCountChange(this.#cards.filter(({ item }) => item.verdict).length);
  }

  /** Return the `QueueRequest` for the page that follows `cards`. */
  #buildRequest(cards) {
    const { includesAnswered } = QUEUES[this.#query.queue];
    const listKeys = (isIncluded) => cards.filter(isIncluded).map(({ item }) => item.key);
    return {
      ...this.#query,
      max_count: PAGE_SIZE,
      excluded_keys: listKeys(({ item }) => includesAnswered || !item.verdict),
      example_keys: this.#query.example_keys?.concat(listKeys(({ item }) => item.verdict)),
    };
  }

  async #fetchPage() {
    const items = await postJson("queue", this.#buildRequest(this.#cards)).catch((error) => {
      this.#renderFooter(false);
      throw error;
    });
    if (!this.#isClosed) this.#appendPage(items);
  }

  /** `reusableCards` has cards by item ID, whose spectrograms need not be loaded again. */
  #appendPage(items, reusableCards) {
    const { isRankedLive } = QUEUES[this.#query.queue];
    for (const item of items) {
      // A page and a new ranking may be requested at once, and the selection may have moved on.
      if (isRankedLive && this.#cards.some((card) => hasOverlap(card.item, item))) continue;
      const card = reusableCards?.get(getItemId(item)) ?? createCard(item, isRankedLive);
      card.confidence = item.confidence; // a hit's may differ from that of its stored candidate
      card.renderBody();
      this.#appendCard(card);
    }
    this.#renderFooter(items.length < PAGE_SIZE);
    this.#selectCard(this.#selectedIndex, this.#isPlaybackPending && this.element.isConnected);
  }

  #appendCard(card) {
    const index = this.#cards.length;
    card.element.onclick = ({ target }) => {
      if (!target.closest("a")) this.#selectCard(index, true);
    };
    this.#cards.push(card);
    this.#grid.append(card.element);
  }

  #renderFooter(isQueueExhausted) {
    const createLoadButton = (text) => createButton(text, () => this.loadNextPage());
    if (!isQueueExhausted) {
      setChildren(this.#footer, createLoadButton("More"));
    } else if (this.#cards.length) {
      setChildren(this.#footer, "End of the queue. ", createLoadButton("Refresh"));
    } else {
      setChildren(this.#footer, QUEUES[this.#query.queue].emptyText ?? EMPTY_QUEUE_TEXT);
    }
  }

  #selectCard(requestedIndex, shouldPlay = false) {
    const index = clamp(requestedIndex, 0, this.#cards.length);
    const hasMoved = index !== this.#selectedIndex;
    const card = this.#cards[index];
    this.#selectedIndex = index;
    this.#isPlaybackPending = shouldPlay && !card;
    this.#grid.querySelector(".selected")?.classList.remove("selected");
    card?.element.classList.add("selected");
    if (hasMoved || shouldPlay) card?.element.scrollIntoView({ block: "nearest" });
    if (hasMoved) stopPlayback();
    if (shouldPlay) card?.playClip();
    if (hasMoved && index >= this.#cards.length - PREFETCH_DISTANCE) this.loadNextPage();
  }
}
