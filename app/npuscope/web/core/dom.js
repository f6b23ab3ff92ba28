/** Builds elements. Strings always become text nodes, so a name from an upload can never be markup. */

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Child */
/**
 * Attributes, `on...` listeners, and `style` as an object: the content security policy allows no style attribute.
 * @typedef {{ [Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => unknown }
 *   & { style?: Record<string, string> } & Record<string, unknown>} Props
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props | string} [props] A string is the class.
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof props === "string" ? { class: props || null } : props)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (name === "style") for (const [key, text] of Object.entries(value)) element.style.setProperty(key, text);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const shown = children.flat(3).filter((child) => child !== null && child !== undefined && child !== false);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/**
 * Whether a key press belongs to a field, a dialog or the browser, and not to a view's shortcuts.
 * @param {KeyboardEvent} event
 */
export function isSpokenFor(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  return (
    modified || (event.target instanceof Element && event.target.closest("input, select, textarea, dialog") !== null)
  );
}
