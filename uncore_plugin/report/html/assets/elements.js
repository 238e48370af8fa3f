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

// A test of whether a text holds every word in the box, in any case.
function matcher(box) {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
