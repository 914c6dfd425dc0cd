// Building elements. A string always becomes a text node, so nobody's text can become markup.

/** `h("a.row", { href }, "text", child)`. The properties are optional; false and null children are left out. */
export function h(selector, ...rest) {
  const [name, ...classes] = selector.split(".");
  const [tag, id] = name.split("#");
  const node = document.createElement(tag);
  if (id) node.id = id;
  if (classes.length) node.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (key.includes("-")) node.setAttribute(key, value);
    else if (key === "style") Object.assign(node.style, value);
    else node[key] = value;
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const ICONS = {
  Overview: "M3 13V8M8 13V3M13 13V6",
  Tasks: "M2 4.5l1.3 1.3 2.2-2.6M2 11l1.3 1.3 2.2-2.6M8.5 4.5H14M8.5 11H14",
  Runs: "M4.5 2.8v10.4L13 8z",
  Inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  Playbooks: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  Templates: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
  Usage: "M8 2a6 6 0 1 0 6 6H8zM10.5 2.5v3h3a6 6 0 0 0-3-3z",
  external: "M5 11l6-6M6 5h5v5",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}
