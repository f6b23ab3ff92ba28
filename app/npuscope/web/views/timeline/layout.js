/** Which lanes are shown, under which headings, and where. */

import { runName } from "../../core/format.js";

/** @import { Address } from "../../core/address.js" */
/** @typedef {{ key: string, level: number, top: number, height: number }} Place */
/** @typedef {Place & { kind: "heading", name: string, open: boolean, tracks: Api<"Track">[] }} Heading */
/** @typedef {Place & { kind: "lane", track: Api<"Track">, pinned: boolean, rowHeight: number, within: string }} Lane */
/** @typedef {Heading | Lane} Row */
/** @typedef {{ key: string, name: string, openAtFirst: boolean, tracks: Api<"Track">[], groups: Group[] }} Group */

export const LANE_PADDING = 3;
export const ROW_PX = 18;
export const SQUEEZABLE_DEPTHS = 4;
const SQUEEZED_ROW_PX = 3;
const DEEP = 14;
const COUNTER_PX = 38;
const HEADING_PX = 26;
const RUNS_OPEN_AT_FIRST = 8;
const COUNTERS_OPEN_AT_FIRST = 6;

/** @template Key @param {Api<"Track">[]} tracks @param {(track: Api<"Track">) => Key} keyOf */
function grouped(tracks, keyOf) {
  /** @type {Map<Key, Api<"Track">[]>} */
  const groups = new Map();
  for (const track of tracks) groups.get(keyOf(track))?.push(track) ?? groups.set(keyOf(track), [track]);
  return [...groups.values()];
}

/** @param {Api<"Track">[]} tracks @param {number} mostCounters More than this start folded. @returns {Group[]} */
function processGroups(tracks, mostCounters) {
  return grouped(tracks, (track) => track.process).map((its) => {
    const openAtFirst = its.length <= mostCounters || its.some((track) => track.kind === "slices");
    return { key: `p${its[0].id}`, name: its[0].process, openAtFirst, tracks: its, groups: [] };
  });
}

export class Layout {
  /** @type {Lane[]} */
  pinned = [];
  /** Tops count from below the pinned lanes. @type {Row[]} */
  rows = [];
  /** Those that are pinned or under open headings, by track. @type {Map<number, Lane>} */
  lanes = new Map();
  pinnedHeight = 0;
  height = 0;

  /** @param {Api<"Profile">} profile @param {Api<"Track">[]} tracks @param {Address} address */
  constructor(profile, tracks, address) {
    this.profile = profile;
    this.address = address;
    this.tracks = new Map(tracks.map((track) => [track.id, track]));
    this.pins = new Set(address.integers("pin").filter((id) => this.tracks.has(id)));
    /** Headings and deep lanes that the user has turned from how they start. */
    this.flipped = new Set(address.text("flip").split(",").filter(Boolean));
    const mostCounters =
      profile.runs.length > 1 && tracks.some(({ kind }) => kind === "slices") ? 0 : COUNTERS_OPEN_AT_FIRST;
    const runs = grouped(tracks, (track) => track.run).map((its, position) => ({
      key: `r${its[0].run}`,
      name: runName(profile, its[0].run),
      openAtFirst: position < RUNS_OPEN_AT_FIRST,
      tracks: its,
      groups: processGroups(its, mostCounters),
    }));
    this.groups = runs.length > 1 ? runs : runs.flatMap((run) => run.groups);
    this.#arrange();
  }

  /** Where a lane belongs, in words. @param {Api<"Track">} track */
  within(track) {
    return this.profile.runs.length > 1 ? `${runName(this.profile, track.run)} · ${track.process}` : track.process;
  }

  /** @param {string} key */
  flip(key) {
    if (!this.flipped.delete(key)) this.flipped.add(key);
    this.address.update({ flip: [...this.flipped].join(",") });
    this.#arrange();
  }

  /** @param {number} track */
  togglePin(track) {
    if (!this.pins.delete(track)) this.pins.add(track);
    this.address.update({ pin: [...this.pins] });
    this.#arrange();
  }

  /** Opens the headings above a lane. @param {number} track */
  open(track, groups = this.groups) {
    const group = groups.find(({ tracks }) => tracks.some(({ id }) => id === track));
    if (!group || this.pins.has(track)) return;
    if (!this.#isOpen(group)) this.flip(group.key);
    this.open(track, group.groups);
  }

  /** @param {Group} group */
  #isOpen(group) {
    return group.openAtFirst !== this.flipped.has(group.key);
  }

  /** @param {Api<"Track">} track @param {number} level @param {number} top @returns {Lane} */
  #place(track, level, top) {
    const key = `t${track.id}`;
    const rowHeight = track.depths > DEEP !== this.flipped.has(key) ? SQUEEZED_ROW_PX : ROW_PX;
    const height =
      track.kind === "counter" ? COUNTER_PX : Math.max(track.depths * rowHeight, ROW_PX) + 2 * LANE_PADDING;
    const pinned = this.pins.has(track.id);
    /** @type {Lane} */
    const lane = { kind: "lane", key, level, top, height, track, pinned, rowHeight, within: this.within(track) };
    this.lanes.set(track.id, lane);
    return lane;
  }

  #arrange() {
    this.lanes = new Map();
    this.pinned = [];
    this.rows = [];
    this.pinnedHeight = this.height = 0;
    for (const track of [...this.pins].flatMap((id) => this.tracks.get(id) ?? [])) {
      const lane = this.#place(track, 0, this.pinnedHeight);
      this.pinned.push(lane);
      this.pinnedHeight += lane.height;
    }
    for (const group of this.groups) this.#addGroup(group, 0);
  }

  /** @param {Row} row */
  #add(row) {
    this.rows.push(row);
    this.height += row.height;
  }

  /** @param {Group} group @param {number} level */
  #addGroup(group, level) {
    const { key, name, groups } = group;
    const tracks = group.tracks.filter(({ id }) => !this.pins.has(id));
    const open = this.#isOpen(group);
    this.#add({ kind: "heading", key, name, level, open, tracks, top: this.height, height: HEADING_PX });
    if (!open) return;
    for (const inner of groups) this.#addGroup(inner, level + 1);
    for (const track of groups.length ? [] : tracks) this.#add(this.#place(track, level + 1, this.height));
  }
}
