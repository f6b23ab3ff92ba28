/** Shows all ranks on one clock. The server moves the slices, so the rest of the timeline need not know. */

import { ProfileApi } from "../../core/api.js";
import { segments } from "../../ui/controls.js";

const ON_ONE_CLOCK = /^\/(timeline|search|range|range\.\{format\}|slices\/\{slice\}|trace\.json)$/;

class AlignedApi extends ProfileApi {
  /** @param {ProfileApi} api @param {(run: number) => number} shiftOf */
  constructor({ id, signal }, shiftOf) {
    super(id, signal);
    this.shiftOf = shiftOf;
  }

  /** @override @param {ProfileRoute} route @param {object} params */
  url(route, params) {
    return super.url(route, ON_ONE_CLOCK.test(route) ? { ...params, aligned: true } : params);
  }
}

/** What the timeline subtracts from a run's recorded times. @param {ProfileApi} api @param {number} run */
export function shiftOf(api, run) {
  return api instanceof AlignedApi ? api.shiftOf(run) : 0;
}

/** The run that a link's times are of. @param {Context} context @param {Api<"Track">[]} tracks */
async function linkedRun({ api, address }, tracks) {
  const slice = address.integer("slice");
  const track = slice === null ? null : (await api.get("/slices/{slice}", { slice }).catch(() => null))?.track;
  return tracks.find(({ id }) => id === track)?.run ?? address.integer("run") ?? address.integer("path") ?? 0;
}

/**
 * The context to draw the timeline with, and the control that switches clocks.
 * @param {Context} context
 * @param {Api<"Track">[]} tracks
 */
export async function withChosenClock(context, tracks) {
  const { api, address, profile, counts, to } = context;
  const clocks = counts.collectives && profile.runs.length > 1 ? await api.get("/clocks", {}) : null;
  if (!clocks?.items.some(({ offset_ns }) => offset_ns)) return { context, control: null };
  const shifts = new Map(clocks.items.toReversed().map(({ run, shift_ns }) => [run, shift_ns]));
  const unmatched = clocks.items[0].shift_ns - (clocks.items[0].offset_ns ?? 0);
  const aligned = new AlignedApi(api, (run) => shifts.get(run) ?? unmatched);

  /** The address's times on the other clock. @param {1 | -1} sign */
  async function moved(sign) {
    const shift = sign * aligned.shiftOf(await linkedRun(context, tracks));
    const [window, range] = ["window", "range"].map((name) => address.integers(name).map((time) => time + shift));
    return { window, range };
  }

  // Other views link here with recorded times.
  if (clocks.apart && !address.params.has("clocks")) address.update({ clocks: "aligned", ...(await moved(-1)) });
  const chosen = address.choice("clocks", ["recorded", "aligned"]);
  /** @type {["recorded" | "aligned", string][]} */
  const choices = [
    ["aligned", "One clock"],
    ["recorded", "As recorded"],
  ];
  const control = segments("Clocks", choices, chosen, async (choice) => {
    if (choice === chosen) return;
    const times = await moved(choice === "aligned" ? -1 : 1);
    location.hash = to("timeline", { ...Object.fromEntries(address.params), ...times, clocks: choice });
  });
  const onOneClock = { ...context, api: aligned, profile: { ...profile, duration_ns: clocks.aligned_duration_ns } };
  return { context: chosen === "aligned" ? onOneClock : context, control };
}
