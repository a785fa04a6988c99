// Every string becomes a text node here, and the page's policy forbids the browser to parse one as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const figure = (number) => (number === 0 ? "0" : number.toPrecision(3).replace(/^-/, "−"));

export const signed = (number, decimals) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(decimals);

export const highlighted = (pieces) => pieces.map((piece, turn) => (turn % 2 ? element("mark", {}, piece) : piece));
