import { testMicrophone } from "./microphone.js";
import { accuracy } from "./views/accuracy.js";
import { call } from "./views/call.js";
import { history } from "./views/history.js";
import { live } from "./views/live.js";

const VIEWS = new Map(Object.entries({ live, history, accuracy, calls: call }));
let leaving = new AbortController();

function route() {
  leaving.abort();
  leaving = new AbortController();
  const [, name, id, query] = location.hash.match(/^#\/(\w+)\/?([^?]*)\??(.*)/) ?? [];
  const view = VIEWS.has(name) ? name : "live";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === view ? "page" : null;
  // Each view has an element of its own, so a late answer to the last one changes nothing.
  const main = document.createElement("main");
  document.querySelector("main").replaceWith(main);
  document.title = "streamguard";
  VIEWS.get(view)(main, leaving.signal, { id, query: new URLSearchParams(query) });
}

// A token in the address has been exchanged for a cookie.
window.history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", route);
document.getElementById("test-microphone").onclick = testMicrophone;
route();
