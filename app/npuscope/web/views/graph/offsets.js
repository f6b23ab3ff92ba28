/** An offset means nothing without its address space: a weight's and an arena tensor's can be the same number. */

import { count, UNKNOWN } from "../../core/format.js";
import { muted } from "../../ui/content.js";

/** @typedef {Api<"Workspace">["space"]} Space */

const SPACES = {
  arena: "arena",
  peer_to_peer: "peer-to-peer",
  long_lived_workspace: "long-lived",
  weights: "weights",
  variables: "variables",
  on_chip: "on chip",
  host: "host",
};

/** @param {{ offset?: number | null, space?: Space }} tensor */
export function offsetIn({ offset = null, space = null }) {
  return offset === null ? UNKNOWN : [space && muted(`${SPACES[space]} + `), count(offset)];
}
