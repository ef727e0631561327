// Callers choose their ids, so they only ever reach the page through textContent.
const HISTORY = 120, KEPT_ENDED = 30, KEPT_ALERTS = 100;
const [calls, alerts, status, button] =
  ["calls", "alerts", "status", "microphone"].map(id => document.getElementById(id));
const rows = new Map();

function address(path, query = {}) {
  const url = new URL(path, location.origin + location.pathname);
  const token = new URLSearchParams(location.search).get("token");
  url.search = new URLSearchParams(token ? { ...query, token } : query);
  return url;
}

const clock = s => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
const percent = p => p === null ? "-" : p < .01 ? "<1 %" : p > .99 ? ">99 %" : `${Math.round(100 * p)} %`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function show(event) {
  const key = `${event.channel} ${event.source}`;
  if (!rows.has(key)) {
    const row = calls.insertRow(0);
    row.append(element("td", { className: "name", textContent: event.source }));
    row.append(element("td", { textContent: event.channel }));
    for (let cell = 0; cell < 4; cell++) row.insertCell();
    row.cells[4].append(element("div", { className: "history" }));
    rows.set(key, row);
  }
  const row = rows.get(key), [, , label, probability, { firstChild: history }, length] = row.cells;
  label.className = `label ${event.label}`;
  label.textContent = event.label.replace("_", " ");
  probability.textContent = percent(event.spoof_probability);
  length.textContent = event.type === "summary" ? `${clock(event.duration_s)}, ended` : clock(event.end_s);
  if (event.type === "summary") {
    row.className = "ended";
    rows.delete(key);
    calls.insertBefore(row, [...calls.rows].find(other => other !== row && other.matches(".ended")) ?? null);
    calls.querySelectorAll(".ended")[KEPT_ENDED]?.remove();
  } else {
    const bar = history.appendChild(element("i", { className: event.label }));
    bar.style.height = event.spoof_probability === null ? 0 : `${8 + 92 * event.spoof_probability}%`;
    if (history.childElementCount > HISTORY) history.firstChild.remove();
  }
}

function announce(event) {
  const textContent = `${new Date().toLocaleTimeString()} · ${event.source}, channel ${event.channel}, at ${clock(event.end_s)}`;
  alerts.prepend(element("li", { className: "label spoof", textContent }));
  alerts.children[KEPT_ALERTS]?.remove();
}

const events = new EventSource(address("events"));
events.onopen = () => status.textContent = "connected";
events.onerror = () => {
  status.textContent = "connection lost, trying again";
  rows.forEach(row => row.remove());
  rows.clear();
};
events.onmessage = message => {
  const event = JSON.parse(message.data);
  ({ verdict: show, summary: show, alert: announce })[event.type]?.(event);
};

const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
  packet = new Float32Array(2048);
  filled = 0;
  process([[samples]]) {
    for (const sample of samples ?? []) {
      this.packet[this.filled++] = sample;
      if (this.filled === this.packet.length) {
        this.port.postMessage(this.packet);
        this.filled = 0;
      }
    }
    return true;
  }
});`;

async function testMicrophone() {
  if (!navigator.mediaDevices) throw new Error("browsers offer it only over HTTPS or on localhost");
  // The browser's own processing would make a real voice sound less real.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const input = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext();
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
  const call_id = `this browser ${Math.random().toString(36).slice(2, 6)}`;
  const url = address("stream", { rate: context.sampleRate, encoding: "f32le", call_id });
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url), tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0 });
  tap.port.onmessage = ({ data }) => socket.readyState === WebSocket.OPEN && socket.send(data);
  context.createMediaStreamSource(input).connect(tap);
  Object.assign(button, { textContent: "Stop the test", onclick: () => socket.close() });
  socket.onerror = () => status.textContent = "the server refused the test call";
  socket.onclose = () => {
    input.getTracks().forEach(track => track.stop());
    context.close();
    offerTest();
  };
}

function offerTest() {
  button.textContent = "Test my microphone";
  button.onclick = () => {
    button.onclick = null;
    testMicrophone().catch(error => {
      status.textContent = `no microphone: ${error.message}`;
      offerTest();
    });
  };
}
offerTest();
