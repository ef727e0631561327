// A leg's scores over time, between the thresholds of the model that gave them.

import { h } from "./dom.js";
import { clock } from "./words.js";

const WIDTH = 1000, HEIGHT = 120, STRIP = 8, BEYOND = 7; // BEYOND: the score shown past each threshold

export function chart(verdicts, { spoof_at, genuine_at }, alerts, seconds) {
  const [low, high] = [genuine_at - BEYOND, spoof_at + BEYOND];
  const x = s => Math.round(10 * WIDTH * s / Math.max(seconds, 1)) / 10;
  const y = score => Math.round(HEIGHT - 3 - (HEIGHT - 6) * (Math.min(Math.max(score, low), high) - low) / (high - low));
  const runs = [];
  let line = "", isDrawing = false;
  for (const { end_s, label, spoof_score } of verdicts) {
    if (spoof_score !== null) line += `${isDrawing ? "L" : "M"}${x(end_s)} ${y(spoof_score)}h0`;
    isDrawing = spoof_score !== null;
    if (runs.at(-1)?.label === label) runs.at(-1).end_s = end_s;
    else runs.push({ label, start_s: runs.at(-1)?.end_s ?? 0, end_s });
  }
  const band = (label, top, bottom) => h(`rect.zone.${label}`, { y: top, width: WIDTH, height: bottom - top });
  return h("figure.chart",
    h("div.scale.faint", h("span", "Spoof"), h("span", "Uncertain"), h("span", "Genuine")),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT + 2 * STRIP}`, preserveAspectRatio: "none", role: "img", "aria-label": "Score over time" },
      band("spoof", 0, y(spoof_at)),
      band("genuine", y(genuine_at), HEIGHT),
      runs.map(run => h(`rect.run.${run.label}`, { x: x(run.start_s), y: HEIGHT + STRIP, width: x(run.end_s) - x(run.start_s), height: STRIP })),
      alerts.map(alert => h("line.moment.spoof", { x1: x(alert.end_s), x2: x(alert.end_s), y2: HEIGHT })),
      h("path.score", { d: line })),
    h("div.axis.faint", [0, .25, .5, .75, 1].map(share => h("span", clock(share * seconds)))));
}
