// Results in the words of a supervisor.

export const facts = JSON.parse(document.getElementById("facts").textContent);
export const LABELS = { spoof: "Spoof", uncertain: "Uncertain", genuine: "Genuine", no_speech: "No speech" };
export const STATES = { live: "Live", ended: "Ended", interrupted: "Interrupted", refused: "Refused" };
export const ROLES = { caller: "Caller", agent: "Agent" };

export const clock = s => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
export const score = s => `score ${s < 0 ? "−" : "+"}${Math.abs(s).toFixed(1)}`;
const percent = p => p < .01 ? "<1 %" : p > .99 ? ">99 %" : `${Math.round(100 * p)} %`;
export const sentence = text => `${text[0].toUpperCase()}${text.slice(1)}.`;
export const length = call => Math.max(0, ...call.legs.map(leg => leg.duration_s));

export function when(time, full = false) {
  const date = new Date(time), isToday = date.toDateString() === new Date().toDateString();
  if (full) return date.toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  return date.toLocaleString([], isToday ? { timeStyle: "medium" } : { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

/** A side's name and number, from the call's tags. */
export function party({ tags }, role) {
  return (role === "caller" ? [tags.caller, tags.ani] : [tags.agent, tags.dnis]).filter(Boolean);
}

export function explain(leg, isLive = false) {
  if (leg.label === "spoof") return "This voice sounds synthetic. Verify the person another way before acting on the call.";
  if (leg.label === "genuine") return "Nothing in this voice sounds synthetic. That does not show who is speaking.";
  if (leg.label === "no_speech") return isLive ? "Nobody has spoken yet." : "No speech was heard, so there was nothing to judge.";
  const because = facts.reasons[leg.reason] ?? leg.reason?.replaceAll("_", " ") ?? (
    leg.alerts ? "a part of it raised an alert, while the rest sounds real"
    : leg.speech_s < 2 ? "there is too little speech"
    : "the evidence is too weak either way");
  return `The voice could be neither cleared nor flagged, because ${because}. Treat it as unverified.`;
}

export function losses(leg) {
  if (leg.heard_fraction === 1 && !leg.loss_cause) return null;
  const share = leg.heard_fraction < 1 ? percent(1 - leg.heard_fraction) : "Some";
  return `${share} of the audio was not heard${leg.loss_cause ? ` (${leg.loss_cause})` : ""}. The verdict says nothing about that part.`;
}
