// Building the page. Strings only ever become text nodes, so users' text is never markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export function card(title, ...children) {
  return element("section", { className: "card" }, title && element("h2", {}, title), children);
}

export function heading(title, ...beside) {
  return element("div", { className: "heading" }, element("h1", {}, title), beside);
}

export function field(title, control, hint) {
  const label = element("label", {}, element("span", {}, title), control);
  return element("div", { className: "field" }, label, hint && element("small", {}, hint));
}

export function table(className, headings, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const head = element("thead", {}, row("th", headings));
  const body = element("tbody", {}, rows.map((cells) => row("td", cells)));
  return element("div", { className: "scroll" }, element("table", { className }, head, body));
}

export function showError(error) {
  const alert = document.querySelector("#alert");
  alert.textContent = error?.message ?? "";
  alert.hidden = !error;
}

/** A handler that shows what goes wrong, and keeps `button` from being pressed twice. */
export function guarded(button, action) {
  return async (event) => {
    event.preventDefault();
    showError(null);
    button.disabled = true;
    try {
      await action();
    } catch (error) {
      showError(error);
    } finally {
      button.disabled = false;
    }
  };
}

export function actionButton(title, action, className = "") {
  const button = element("button", { type: "button", className }, title);
  button.onclick = guarded(button, action);
  return button;
}
