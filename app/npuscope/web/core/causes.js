/** The causes of a step's account, in the order of their bars. Work is blue and green, and waiting is warm. */

/** @type {[Api<"AccountEntry">["cause"], string, string][]} */
const DESCRIBED = [
  ["compute", "Computing", "A kernel is running"],
  ["transfer", "Communication", "A collective is moving data, and no kernel is running"],
  ["copy", "Copying", "A memory copy is running, and nothing else"],
  ["peer-wait", "Waiting for ranks", "A collective is waiting for another rank to arrive"],
  ["data-loading", "Data loading", "The device is idle while the host waits for the DataLoader"],
  ["garbage-collection", "Garbage collection", "The device is idle while Python collects garbage"],
  ["synchronisation", "Synchronising", "The device is done, and the host's synchronising call has yet to return"],
  ["compile", "Compiling", "The device is idle while the host compiles or loads an operator"],
  ["allocation", "Allocating", "The device is idle while the host allocates or frees memory"],
  ["host-dispatch", "Host work", "The device is idle while the host runs Python and launches tasks"],
  ["device-latency", "Launch latency", "A task is launched and has yet to start"],
  ["unknown", "Idle, cause unknown", "The files have no host side to explain it"],
];

/** `label` is the API's word, and `colour` a variable of theme.css. */
export const CAUSES = DESCRIBED.map(([label, title, meaning]) => ({ label, title, meaning, colour: `cause-${label}` }));
