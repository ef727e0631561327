import { poll, request } from "../api.js";
import { h, patch } from "../dom.js";
import { section, tile } from "../parts.js";
import { facts } from "../words.js";

export function accuracy(main, signal) {
  poll(async () => {
    const { models } = await request("rates");
    patch(main,
      h("h1", "Accuracy on your own calls"),
      models.length ? models.map(rates) : h("div.card.empty", "No call has been reviewed yet. Open one, and say whether it was genuine."),
      h("section.card.padded.prose", { "data-key": "advice" },
        h("h2", "Reading these rates"),
        h("p", "They count only reviewed calls. If you review mostly alerts, both come out too high: review a random sample of the other calls too, and every fraud that comes to light later."),
        h("p", "To set the thresholds from your reviews:"),
        h("pre", "streamguard calibrate --store URL --out desk.safetensors"),
        h("h2", "Measured before it was put to use"),
        h("p", facts.errorRates)));
  }, 10_000, signal);
}

function rates(model, place) {
  const share = rate => rate === null ? "–" : `${Number((100 * rate).toFixed(1))} %`;
  return section(`model-${place}`, [model.model, model.model === facts.model && h("span.badge.live", "In use")],
    h("div.tiles",
      tile("False alarms", share(model.false_alarm_rate), `${model.false_alarms} of ${model.genuine} calls reviewed as genuine raised an alert`),
      tile("Spoofs caught", share(model.catch_rate), `${model.caught} of ${model.spoof} calls reviewed as spoofs raised an alert`)));
}
