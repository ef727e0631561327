import { Refusal, poll, request } from "../api.js";
import { h, patch } from "../dom.js";
import { table } from "../parts.js";
import { LABELS, STATES, facts, sentence } from "../words.js";

// The search lives in the address, so that it survives a reload and can be passed on.
export function history(main, signal, { query }) {
  const results = h("div", { id: "results" });
  main.append(h("h1", "History"), filters(query), results, h("p.faint", `Calls are kept for ${facts.keepDays} days.`));
  poll(async () => {
    try {
      const page = await request("calls", { query: forServer(query) });
      const link = (text, cursor) => h("a.button", { href: address({ ...Object.fromEntries(query), cursor }) }, text);
      patch(results,
        table(page.calls, query.has("tag") ? "No call matches. Give a whole call id, number or name." : "No call matches."),
        h("div.actions", query.has("cursor") && link("Newest", ""), page.next && link("Older calls", page.next)));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      patch(results, h("p.notice.uncertain", sentence(error.message)));
    }
  }, 4000, signal);
}

const address = values => `#/history?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

/** Days are the supervisor's own, and the last one counts in full. */
function forServer(query) {
  const sent = new URLSearchParams(query);
  for (const [name, days] of [["since", 0], ["until", 1]]) {
    const day = new Date(`${query.get(name)}T00:00`);
    day.setDate(day.getDate() + days);
    if (query.has(name) && !isNaN(day)) sent.set(name, day.toISOString());
  }
  return sent;
}

function filters(query) {
  const input = (name, title, more) => h(`label.${name}`, title, h("input", { name, value: query.get(name), ...more }));
  const select = (name, title, choices) => h("label", title, h("select", { name, onchange: () => form.requestSubmit() },
    Object.entries({ "": "Any", ...choices }).map(([value, text]) => h("option", { value, selected: query.get(name) === value }, text))));
  const onsubmit = event => {
    event.preventDefault();
    location.hash = address(Object.fromEntries(new FormData(form)));
  };
  const form = h("form.card.padded.filters", { role: "search", onsubmit },
    input("tag", "Find", { type: "search", placeholder: "Call id, number, name or tag:value" }),
    input("since", "From", { type: "date" }),
    input("until", "To", { type: "date" }),
    select("label", "Verdict", LABELS),
    select("alerted", "Alert", { true: "Alerted", false: "No alert" }),
    select("state", "State", STATES),
    select("reviewed", "Review", { true: "Reviewed", false: "Not reviewed" }),
    h("button.primary", "Search"));
  return form;
}
