/** The view, its window and its selection live after the `#`, so that a link shows a colleague the same thing. */

/** @typedef {Record<string, string | number | number[] | null | undefined>} Changes */

/** Browsers throttle a page that rewrites its address on every frame, so a run of changes is written at its ends. */
const WRITE_MS = 120;

/** @param {URLSearchParams} params @param {Changes} changes */
function withChanges(params, changes) {
  for (const [name, value] of Object.entries(changes)) {
    const text = String(value ?? "");
    if (text) params.set(name, text);
    else params.delete(name);
  }
  return params;
}

/** @param {string} path @param {URLSearchParams} params */
function fragment(path, params) {
  return `#${path}?${params}`.replace(/\?$/, "").replaceAll("%2C", ",");
}

/** @param {string} path @param {Changes} params */
export function href(path, params = {}) {
  return fragment(path, withChanges(new URLSearchParams(), params));
}

/** @param {string} id @param {string} view @param {Changes} params */
export function profileHref(id, view = "", params = {}) {
  return href(`/profiles/${id}${view && `/${view}`}`, params);
}

export class Address {
  #shown = location.hash;
  #timer = 0;

  constructor() {
    const [path, ...query] = location.hash.slice(1).split("?");
    this.path = path || "/";
    this.params = new URLSearchParams(query.join("?"));
  }

  get href() {
    return fragment(this.path, this.params);
  }

  /** @param {string} name */
  text(name) {
    return this.params.get(name) ?? "";
  }

  /** Anything but integers is ignored, as a link may have been cut or edited. @param {string} name */
  integers(name) {
    return this.text(name)
      .split(",")
      .filter((piece) => /^-?\d{1,16}$/.test(piece))
      .map(Number);
  }

  /** @param {string} name @returns {number | null} */
  integer(name) {
    return this.integers(name)[0] ?? null;
  }

  /**
   * The parameter if it is one of the choices, or else the first of them.
   * @template {string} Choice
   * @param {string} name
   * @param {readonly Choice[]} choices
   */
  choice(name, choices) {
    return choices.find((choice) => choice === this.text(name)) ?? choices[0];
  }

  /** Records a change within the view, without a new step in the history. @param {Changes} changes */
  update(changes) {
    withChanges(this.params, changes);
    if (!this.#timer) this.#write();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = 0;
      this.#write();
    }, WRITE_MS);
  }

  #write() {
    if (location.hash !== this.#shown || location.hash === this.href) return;
    history.replaceState(history.state, "", this.href);
    this.#shown = location.hash;
  }
}
