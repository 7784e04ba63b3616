// Small helps for the page. Text goes in only as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export const shape = (tag, attributes) => setAttributes(document.createElementNS($("stage").namespaceURI, tag), attributes);

export const percent = (value) => (value == null ? "–" : `${value.toFixed(2)}%`);

export const words = (name) => name.replaceAll("_", " ");

export function say(text) {
  Object.assign($("message"), { textContent: text ?? "", hidden: !text });
}

// Gives null if the person cancels.
export function ask(question) {
  const dialog = $("ask"), input = dialog.querySelector("input");
  dialog.querySelector("span").textContent = question;
  dialog.returnValue = input.value = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue ? input.value.trim() : null)));
}
