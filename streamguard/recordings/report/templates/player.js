// Without scripts, as in a mail program's preview, the browser's own players show instead.
document.documentElement.classList.add("scripted");

function clock(seconds) {
  const [h, m, s] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (count) => String(count).padStart(2, "0");
  return `${h ? `${h}:${two(m)}` : m}:${two(s)}`;
}

function toggle(sound) {
  const start = sound.paused;
  document.querySelectorAll("audio").forEach((other) => other.pause());
  // A pause that comes before the sound has loaded rejects the promise.
  if (start) sound.play().catch(() => {});
}

for (const control of document.querySelectorAll("[data-sound]")) {
  const sound = document.getElementById(control.dataset.sound);
  if (control.matches("input")) {
    control.addEventListener("input", () => {
      sound.currentTime = control.valueAsNumber;
      sound.dispatchEvent(new Event("timeupdate"));
    });
    sound.addEventListener("timeupdate", () => (control.value = sound.currentTime));
  } else if (control.matches("output")) {
    sound.addEventListener("timeupdate", () => {
      control.value = clock(Number(sound.dataset.start) + sound.currentTime);
    });
  } else {
    control.addEventListener("click", () => toggle(sound));
    for (const type of ["play", "pause"]) {
      sound.addEventListener(type, () => {
        control.classList.toggle("playing", !sound.paused);
        if (control.matches("button")) control.textContent = sound.paused ? "Play" : "Pause";
      });
    }
  }
}
