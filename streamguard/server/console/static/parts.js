// What several pages show.

import { h } from "./dom.js";
import { LABELS, STATES, clock, facts, length, party, score, when } from "./words.js";

export const badge = (kind, text) => h(`span.badge.${kind}`, text);

export function verdict(leg) {
  const isWeighed = leg.spoof_score !== null && leg.speech_s !== 0 && !leg.reason;
  return [badge(leg.label, LABELS[leg.label]), isWeighed && h("span.faint", { title: "How synthetic the voice sounds. 0 is no evidence either way." }, score(leg.spoof_score))];
}

export function marks(call) {
  return [
    call.alerted && badge("alert", "Alert"),
    call.state !== "ended" && badge(call.state, STATES[call.state]),
    call.review && badge("reviewed", `Reviewed: ${call.review.truth}`),
    call.message && ["live", "ended"].includes(call.state) && badge("interrupted", "Fault"),
  ].filter(Boolean);
}

export function table(calls, empty) {
  if (!calls.length) return h("div.card.empty", empty);
  const head = h("div.row.head", { "aria-hidden": "true" }, ["Status", "Caller", "Agent", "Call", "Started", "Length"].map(name => h("span", name)));
  return h("div.card.table", head, calls.map(row));
}

export const section = (id, title, ...content) => h("section", { id, "data-key": id }, h("h2", title), content);
export const tile = (name, value, note, kind = "") => h(`div.card.tile.${kind}`, h("span.faint", name), h("strong", String(value)), note && h("span.faint", note));

function row(call) {
  const own = marks(call);
  return h(`a.row.${call.alerted ? "alerted" : ""}`, { href: `#/calls/${call.key}`, "data-key": call.key },
    h("span.marks", own.length ? own : h("span.faint", "Ended")),
    side(call, "caller"),
    side(call, "agent"),
    h("span.stack.id", h("span.name", { title: call.source }, call.source), h("span.faint", call.protocol)),
    h("span.started", when(call.started_at)),
    h("span.length", call.legs.length ? clock(length(call)) : "–"));
}

function side(call, role) {
  const legs = call.legs.filter(leg => leg.role === role), [name, number] = party(call, role);
  const note = leg => leg.paused && call.state === "live" ? "paused" : facts.reasons[leg.reason] ?? (leg.heard_fraction < .99 && "some audio lost");
  const lines = legs.map(leg => h("span.line", verdict(leg), note(leg) && h("span.faint", note(leg))));
  return h(`span.stack.${role}`,
    name && h("span.name", h("b", name), number && h("span.faint", ` ${number}`)),
    lines.length ? lines : h("span.faint", call.state === "refused" ? "Not screened" : "Not scored"));
}
