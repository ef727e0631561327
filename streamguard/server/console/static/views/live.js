import { poll, request } from "../api.js";
import { h, patch } from "../dom.js";
import { section, table, tile } from "../parts.js";
import { facts } from "../words.js";

const RECENT = 10, MOST_TO_REVIEW = 50;

export function live(main, signal) {
  poll(async () => {
    const page = query => request("calls", { query });
    const [calls, alerts, ...past] = await Promise.all([
      liveCalls(),
      page({ alerted: true, reviewed: false, limit: MOST_TO_REVIEW }),
      ...["ended", "interrupted", "refused"].map(state => page({ state, limit: RECENT })),
    ]);
    // A call that ends between two of these answers is shown once.
    const shown = new Set();
    const unseen = list => list.filter(call => !shown.has(call.key) && shown.add(call.key));
    const now = unseen(calls).sort((a, b) => b.alerted - a.alerted), toReview = unseen(alerts.calls);
    const recent = unseen(past.flatMap(each => each.calls)).sort((a, b) => a.key < b.key ? 1 : -1).slice(0, RECENT);
    const alerted = now.filter(call => call.alerted).length;
    if (!signal.aborted) document.title = `${alerted ? `(${alerted}) ` : ""}Live calls · streamguard`;
    patch(main,
      h("h1", "Live calls"),
      h("div.tiles",
        tile("In progress", now.length),
        tile("Live with an alert", alerted, null, alerted ? "spoof" : ""),
        facts.keepsHistory && tile("Alerts awaiting review", `${alerts.calls.length}${alerts.next ? "+" : ""}`)),
      shown.size ? section("now", "Now", table(now, "No call is in progress.")) : welcome(),
      toReview.length > 0 && section("to-review", ["Ended with an alert, not yet reviewed", more("alerted=true&reviewed=false")], table(toReview)),
      recent.length > 0 && section("recent", ["Recent calls", more("")], table(recent)),
      !facts.keepsHistory && h("p.faint", "This server keeps nothing, so a call leaves this page when it ends."));
  }, 1000, signal);
}

async function liveCalls() {
  const calls = [];
  for (let cursor = ""; cursor !== null;) {
    const page = await request("calls", { query: { state: "live", limit: 500, cursor } });
    calls.push(...page.calls);
    cursor = page.next;
  }
  return calls;
}

const more = query => h("a.more", { href: `#/history?${query}` }, "See all");

function welcome() {
  const address = new URL("stream", location).href.replace("http", "ws");
  const token = facts.needsToken ? "&token=TOKEN" : "";
  return h("section.card.padded", { id: "welcome", "data-key": "welcome" },
    h("h2", "No calls yet. Send a first one:"),
    h("ol",
      h("li", h("b", "Try your own voice"), " with “Test my microphone”, above."),
      h("li", h("b", "Play a recording as a call"), ", from streamguard’s source folder:",
        h("pre", `${facts.needsToken ? "STREAMGUARD_TOKEN=TOKEN " : ""}python examples/play_call.py examples/synthetic.flac --to ${location.host}`)),
      h("li", h("b", "Connect a phone system"), ", as docs/platforms.md shows for each, or send 16-bit audio to:",
        h("pre", `${address}?rate=8000&call_id=first&ani=5550100&agent=desk-1${token}`))));
}
