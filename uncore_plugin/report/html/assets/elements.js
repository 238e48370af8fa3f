// Makes elements. Names come from the trace, so they only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(background, className = "swatch") {
  const node = element("span", { className });
  node.style.background = background;
  return node;
}

// After Back or a reload, a browser would restore a control's value without an event, unless autocomplete is off.
function fillSelect(id, choices, labelOf, show) {
  const select = byId(id);
  select.setAttribute("autocomplete", "off");
  for (const choice of choices) select.append(element("option", {}, labelOf(choice)));
  select.onchange = () => show(choices[select.selectedIndex]);
  show(choices[0]);
}

function searchBox(label, oninput) {
  return element("input", { type: "search", placeholder: label, ariaLabel: label, autocomplete: "off", spellcheck: false, oninput });
}

function numberCell(text, key) {
  const cell = element("td", { className: "number" }, text);
  if (Number.isFinite(key)) cell.dataset.key = key;
  return cell;
}

// Gives a cell a bar, as wide as a share of it.
function showShare(cell, share) {
  cell.classList.add("share");
  cell.style.setProperty("--share", `${100 * share}%`);
}

// A test of whether a text holds every word in the box, in any case. A number matches only as a whole, and belongs to
// the word before it: "package 1" matches "package 1, imc0", but neither "package 10" nor "package 0, imc1".
function matcher(box) {
  const terms = box.value.trim().split(/\s+(?!\d+(?:[\s,]|$))/).filter(Boolean).map((term) => {
    const words = term.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const before = /^\d/.test(term) ? "(?<!\\d)" : "", after = /\d$/.test(term) ? "(?!\\d)" : "";
    return new RegExp(before + words.join("[^a-z\\d]*") + after, "i");
  });
  return (text) => terms.every((term) => term.test(text));
}
