/** Turns a drop or a picker's choice into files with their relative paths. */

/** @typedef {{ path: string, file: File }} Picked */

/** @param {FileSystemEntry} entry @returns {Promise<Picked[]>} */
async function filesUnder(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) =>
      /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject),
    );
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    // A reader gives a folder's entries a hundred at a time.
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return found.flat(2);
    found.push(await Promise.all(batch.map(filesUnder)));
  }
}

/** @param {Iterable<File>} files @returns {Picked[]} */
export function chosenFiles(files) {
  return [...files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
}

/** @param {DataTransfer} transfer */
export async function droppedFiles(transfer) {
  const found = [...transfer.items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? filesUnder(entry) : chosenFiles(file ? [file] : []);
  });
  return (await Promise.all(found)).flat();
}

/** @param {DragEvent} event */
export function carriesFiles(event) {
  return event.dataTransfer?.types.includes("Files") ?? false;
}

/** By default a browser leaves the page to display a dropped file. */
export function guardAgainstStrayDrops() {
  for (const type of /** @type {const} */ (["dragover", "drop"])) {
    addEventListener(type, (event) => carriesFiles(event) && event.preventDefault());
  }
}
