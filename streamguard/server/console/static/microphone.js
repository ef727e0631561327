import { h, patch } from "./dom.js";
import { verdict } from "./parts.js";
import { explain, sentence } from "./words.js";

const [dialog, result] = ["microphone", "microphone-result"].map(id => document.getElementById(id));

export async function testMicrophone() {
  const closed = new Promise(resolve => dialog.addEventListener("close", resolve, { once: true }));
  patch(result, h("p", "Waiting for the microphone…"));
  dialog.showModal();
  let input, context, socket;
  try {
    if (!navigator.mediaDevices) throw new Error("browsers offer the microphone only over HTTPS or on localhost");
    // The browser's own processing would make a real voice sound less real.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    input = await navigator.mediaDevices.getUserMedia({ audio });
    context = new AudioContext();
    await context.audioWorklet.addModule("static/tap.js");
    socket = connect(context.sampleRate);
    const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0 });
    tap.port.onmessage = ({ data }) => socket.readyState === WebSocket.OPEN && socket.send(data);
    context.createMediaStreamSource(input).connect(tap);
  } catch (error) {
    fail(error.message);
  }
  await closed;
  if (socket) Object.assign(socket, { onmessage: null, onclose: null }).close();
  input?.getTracks().forEach(track => track.stop());
  context?.close();
}

function connect(rate) {
  const url = new URL(`microphone?rate=${rate}&encoding=f32le`, location);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  socket.onclose = ({ reason }) => fail(reason || "the server is full or cannot be reached");
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "verdict") patch(result, h("p.line.large", verdict(event)), h("p", explain(event, true)));
  };
  return socket;
}

const fail = why => patch(result, h("p.notice.uncertain", sentence(`the test has stopped: ${why}`)));
