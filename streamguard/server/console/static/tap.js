// An audio worklet that hands the microphone's samples to the page in packets.

registerProcessor("tap", class extends AudioWorkletProcessor {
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
});
