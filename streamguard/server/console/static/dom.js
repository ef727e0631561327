// Callers choose their ids and tags, so text reaches the page only as text nodes and attributes.

const SVG = new Set(["svg", "rect", "path", "line"]);

/** h("a.row", { href }, ...children). Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.filter(Boolean).join(" "));
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (typeof value === "function") node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

/** Make `parent` show `children`, keeping the nodes it has, so that focus, clicks and playback survive. */
export function patch(parent, ...children) {
  const wanted = h("div", ...children).childNodes;
  const keyed = new Map([...parent.children].map(child => [child.dataset.key, child]));
  let at = parent.firstChild;
  for (const fresh of [...wanted]) {
    const key = fresh.dataset?.key;
    const old = key ? keyed.get(key) : at?.nodeName === fresh.nodeName && !at.dataset?.key ? at : null;
    if (old) update(old, fresh);
    if (old && old === at) at = at.nextSibling;
    else parent.insertBefore(old ?? fresh, at);
  }
  while (at) {
    const next = at.nextSibling;
    at.remove();
    at = next;
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = fresh.data);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, [...fresh.childNodes]);
}

const present = children => children.flat(Infinity).filter(child => child != null && child !== false && child !== "");
