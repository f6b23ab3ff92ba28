/** Shows all ranks on one clock. The server moves the slices, so the rest of the timeline need not know. */

import { ProfileApi } from "../../core/api.js";
import { segments } from "../../ui/controls.js";

const ON_ONE_CLOCK = /^\/(timeline|search|range|range\.\{format\}|slices\/\{slice\}|trace\.json)$/;

class AlignedApi extends ProfileApi {
  /** @param {ProfileApi} api @param {(run: number, device?: number | null) => number} shiftOf */
  constructor({ id, signal }, shiftOf) {
    super(id, signal);
    this.shiftOf = shiftOf;
  }

  /** @override @param {ProfileRoute} route @param {object} params */
  url(route, params) {
    return super.url(route, ON_ONE_CLOCK.test(route) ? { ...params, aligned: true } : params);
  }
}

/**
 * What the timeline subtracts from a device's recorded times. The default is the run's first device.
 * @param {ProfileApi} api @param {number} run @param {number | null} [device]
 */
export function shiftOf(api, run, device) {
  return api instanceof AlignedApi ? api.shiftOf(run, device) : 0;
}

/**
 * The run and device that a link's times are of.
 * @param {Context} context @param {Api<"Track">[]} tracks @returns {Promise<[number, (number | null)?]>}
 */
async function linkedDevice({ api, address }, tracks) {
  const slice = address.integer("slice");
  const id = slice === null ? null : (await api.get("/slices/{slice}", { slice }).catch(() => null))?.track;
  const [track, [run, device]] = [tracks.find((one) => one.id === id), address.integers("path")];
  return track
    ? [track.run, track.device_id]
    : [address.integer("run") ?? run ?? 0, address.integer("device") ?? device];
}

/**
 * The context to draw the timeline with, and the control that switches clocks.
 * @param {Context} context
 * @param {Api<"Track">[]} tracks
 */
export async function withChosenClock(context, tracks) {
  const { api, address, profile, counts, to } = context;
  const hasPeers = profile.runs.length > 1 || profile.devices.length > 1;
  const clocks = counts.collectives && hasPeers ? await api.get("/clocks", {}) : null;
  if (!clocks?.items.some(({ offset_ns }) => offset_ns)) return { context, control: null };
  const ofRun = new Map(clocks.items.toReversed().map(({ run, shift_ns }) => [run, shift_ns]));
  const ofDevice = new Map(clocks.items.map(({ run, device_id, shift_ns }) => [`${run} ${device_id}`, shift_ns]));
  const unmatched = clocks.items[0].shift_ns - (clocks.items[0].offset_ns ?? 0);
  const aligned = new AlignedApi(api, (run, device) => ofDevice.get(`${run} ${device}`) ?? ofRun.get(run) ?? unmatched);

  /** The address's times on the other clock. @param {1 | -1} sign */
  async function moved(sign) {
    const shift = sign * aligned.shiftOf(...(await linkedDevice(context, tracks)));
    const [window, range] = ["window", "range"].map((name) => address.integers(name).map((time) => time + shift));
    return { window, range };
  }

  // Other views link here with recorded times and the run and device that they are of.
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
