// Clusters of unknown events: the overview's list, and naming or rejecting a cluster.

import { getJson } from "./api.js";
import { saveChange } from "./changes.js";
import { createClip } from "./clip.js";
import { promptForLabel } from "./dialogs.js";
import { createButton, createElement, createTruncatedText, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { showToast } from "./messages.js";
import { buildSearchUrl } from "./similar.js";
import { buildViewUrl } from "./urls.js";

const PAGE_SIZE = 6;
const INDEX_PAGE_SIZE = 12;
const INDEX_HINT =
  "Each cluster has sounds that resemble each other. Click a spectrogram to listen. Name those " +
  "that you want to detect, and then find more of them. Several clusters can have one name.";

/** Name the events of `cluster`, or reject them if `name` is null. */
async function saveClusterName(cluster, name, reloadView) {
  const { cluster_id: clusterId, member_count: memberCount, examples } = cluster;
  const answerCount = await saveChange("clusters/name", {
    description: name ? `Name cluster ${clusterId} ${name}` : `Reject cluster ${clusterId}`,
    getBody: () => ({ example_key: examples[0].key, event_count: memberCount, name }),
  });
  showToast(`${formatCount(answerCount, "event")} ${name ? `named ${name}` : "rejected"}`);
  await reloadView();
}

export async function nameCluster(cluster, reloadView) {
  const description =
    `The name applies to its ${formatCount(cluster.member_count, "event")}, except those that ` +
    "you have rejected or relabelled. It does not confirm them.";
  const name = await promptForLabel(`Name cluster ${cluster.cluster_id}`, description);
  if (name) await saveClusterName(cluster, name, reloadView);
}

function createExampleButton(item) {
  const { element, playClip } = createClip(item, { thumbnail: true });
  const properties = { onclick: () => playClip(), title: `Play: ${item.filename}` };
  return createElement("button.example", properties, element);
}

function createClusterCard(cluster, reloadView) {
  const { cluster_id: clusterId, examples, name, rejected } = cluster;
  const { label, nearest } = examples[0];
  const eventCountText = formatCount(cluster.event_count, "event");
  const recordingCountText = formatCount(cluster.recording_count, "recording");
  const membersUrl = buildViewUrl("events", { queue: "members", cluster: clusterId });
  const rejectButton = createButton("Reject", () => saveClusterName(cluster, null, reloadView));
  rejectButton.disabled = rejected;
  return createElement(
    "article.cluster",
    createElement(".examples", examples.map(createExampleButton)),
    createElement(
      ".text-row",
      rejected
        ? createElement("strong", createTruncatedText("s", label))
        : createTruncatedText("strong", name ?? label),
      createElement("span.muted", `cluster ${clusterId}`),
    ),
    createElement(
      "p.muted",
      `${eventCountText} in ${recordingCountText}`,
      nearest && `; nearest: ${nearest}`,
    ),
    createElement(
      ".button-row",
      createButton(name ? "Rename" : "Name", () => nameCluster(cluster, reloadView)),
      rejectButton,
      createElement("a", { href: membersUrl }, "See all"),
      name && createElement("a", { href: buildSearchUrl(name) }, "Find more"),
    ),
  );
}

/** Return the section of at least the first `minCount` clusters, or null if there are none. */
export async function createClusterSection(reloadView, isIndex, minCount = 0) {
  const pageSize = isIndex ? INDEX_PAGE_SIZE : PAGE_SIZE;
  const list = createElement(".clusters");
  const moreButton = createButton("More", () => loadClusters(pageSize));

  async function loadClusters(maxCount) {
    const loadedCount = list.children.length;
    const parameters = { first_cluster_id: loadedCount + 1, max_count: maxCount };
    const page = await getJson("clusters", parameters);
    if (loadedCount !== list.children.length) return; // an earlier request loaded this page
    list.append(...page.clusters.map((cluster) => createClusterCard(cluster, reloadView)));
    const remainingCount = page.total_count - list.children.length;
    setChildren(moreButton, `More (${remainingCount})`);
    moreButton.hidden = remainingCount <= 0;
  }

  await loadClusters(Math.max(minCount, pageSize));
  if (!list.children.length) return null;
  const heading = createElement(
    ".section-heading",
    createElement("h2", isIndex ? "Recurring sounds" : "Unknown sounds"),
    !isIndex && moreButton,
  );
  const hint = createElement("p.muted", INDEX_HINT);
  return isIndex
    ? createElement("section.recurring", heading, hint, list, moreButton)
    : createElement("section", heading, list);
}
