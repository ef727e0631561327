import { Refusal, cause, poll, request } from "../api.js";
import { chart } from "../chart.js";
import { h, patch } from "../dom.js";
import { badge, marks, verdict } from "../parts.js";
import { ROLES, clock, explain, facts, length, losses, party, score, sentence, when } from "../words.js";

export function call(main, signal, { id }) {
  const [head, legs, details] = [h("div"), h("div.column"), h("section.card.padded")];
  const outcome = h("p", { id: "outcome", "aria-live": "polite" });
  const note = h("textarea", { name: "note", rows: 3, maxlength: 2000 });
  const sounds = new Map(); // by the alert's place
  let path = `calls/${id}`, record, timeline;

  async function act(suffix, options) {
    try {
      await request(path + suffix, { method: "POST", ...options });
      patch(outcome);
      refresh();
      return true;
    } catch (error) {
      patch(outcome, h("span.notice.spoof", sentence(`that may not have gone through: ${cause(error)}`)));
    }
  }

  const reviewed = h("p", { id: "reviewed" });
  const answer = (truth, text) => h(`button.choice.${truth}`, { onclick: () => act("/review", { body: { truth, note: note.value } }) }, text);
  const review = h("section.card.padded", h("h2", "Review"), reviewed, h("label", "Note", note),
    h("div.actions", answer("genuine", "It was genuine"), answer("spoof", "It was a spoof")));
  const remove = h("button.quiet", {
    onclick: async () => confirm("Delete this call, with its audio and review, for good?") && await act("", { method: "DELETE" }) && (location.hash = "#/history"),
  }, "Delete this call");
  legs.onclick = ({ target: { dataset: { order, channel } } }) => order && act(`/${order}`, { body: { channel: Number(channel) } });

  async function load() {
    const fresh = await request(path);
    path = `calls/${fresh.key}`; // an id may pass to a later call
    if (fresh.state === "live" || fresh.state !== record?.state) timeline = await request(`${path}/timeline`);
    for (const [place, alert] of fresh.alerts.entries()) {
      // The audio after an alert is still to come for a few seconds.
      const isWhole = fresh.state !== "live" || length(fresh) > alert.end_s + 8;
      if (alert.audio_from_s !== null && isWhole && !sounds.has(place)) sounds.set(place, await sound(`${path}/audio/${place}`, signal));
    }
    if (!record) {
      note.value = fresh.review?.note ?? "";
      main.replaceChildren(head, outcome, h("div.split", legs, h("div.column", facts.keepsHistory ? review : "", details, remove)));
    }
    record = fresh;
  }

  const refresh = poll(async () => {
    try {
      await load();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      record = null;
      return main.replaceChildren(h("h1", "Call not found"), h("p", "It may have expired or been deleted. ", h("a", { href: "#/" }, "Back to live calls")));
    }
    remove.hidden = record.state === "live";
    patch(head, heading(record));
    patch(legs, record.legs.map(leg => legCard(record, leg, timeline, sounds)), !record.legs.length && h("div.card.empty", "No audio was scored."));
    patch(details, detailsOf(record));
    patch(reviewed, record.review
      ? [badge(record.review.truth, `Reviewed: ${record.review.truth}`), h("span.faint", ` ${when(record.review.reviewed_at)}`)]
      : h("span.faint", "Once you know, say what the caller’s voice really was."));
  }, 1500, signal);
}

async function sound(path, signal) {
  try {
    const url = URL.createObjectURL(await request(path, { as: "blob" }));
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    return url;
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

function heading(call) {
  const [caller, agent] = ["caller", "agent"].map(role => party(call, role)[0]);
  const trouble = { refused: "This call was not screened.", interrupted: "This call was not screened to its end." }[call.state];
  return [
    h("div.title", h("h1", caller ? `${caller}${agent ? ` with ${agent}` : ""}` : call.source), h("span.marks", marks(call))),
    call.message && h("p.notice.uncertain", trouble && h("b", `${trouble} `), sentence(call.message)),
  ];
}

function legCard(call, leg, timeline, sounds) {
  const isLive = call.state === "live", alerts = [...call.alerts.entries()].filter(([, alert]) => alert.channel === leg.channel);
  const verdicts = timeline.legs.find(each => each.channel === leg.channel)?.verdicts ?? [];
  const order = leg.paused ? "resume" : "pause";
  return h("section.card.padded.leg", { "data-key": `leg-${leg.channel}` },
    h("div.title",
      h("h2", ROLES[leg.role], h("span.faint", ` ${party(call, leg.role).join(" · ")}`)),
      h("span.line.large", verdict(leg)),
      isLive && h("button", { "data-order": order, "data-channel": leg.channel }, leg.paused ? "Resume scoring" : "Pause scoring")),
    h("p", explain(leg, isLive)),
    losses(leg) && h("p.notice.uncertain", losses(leg)),
    chart(verdicts, call.thresholds, alerts.map(([, alert]) => alert), Math.max(length(call), verdicts.at(-1)?.end_s ?? 0)),
    h("p.faint", `${clock(leg.speech_s)} of speech in ${clock(leg.duration_s)}`, leg.paused_s > 0 && `, paused for ${clock(leg.paused_s)}`),
    alerts.map(([place, alert]) => h("div.moment", { "data-key": `alert-${place}` },
      h("span.line", badge("alert", "Alert"), h("b", `at ${clock(alert.end_s)}`), h("span.faint", `${when(alert.time)} · ${score(alert.spoof_score)}`)),
      sounds.get(place)
        ? h("span.line", h("span.faint", `From ${clock(alert.audio_from_s)}`), h("audio", { controls: "", src: sounds.get(place) }))
        : h("span.faint", alert.audio_from_s === null || sounds.has(place) ? "No audio was kept" : "Recording…"))));
}

function detailsOf(call) {
  const list = pairs => h("dl", pairs.map(([name, value]) => value && [h("dt", name), h("dd", value)]));
  const tags = Object.entries(call.tags).map(([name, value]) => [name, h("a", { href: `#/history?${new URLSearchParams({ tag: `${name}:${value}` })}` }, value)]);
  return [
    h("h2", "Details"),
    list([["Call id", call.source], ["Started", when(call.started_at, true)], ["Ended", call.ended_at && when(call.ended_at, true)], ["Protocol", call.protocol], ["Model", call.model], ...tags]),
  ];
}
