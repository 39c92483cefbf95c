// The heatmap's file table, beside the selected file's source.

import { showSource } from "./source.js";
import { Table, timeColumns } from "./table.js";

/** @import { Store } from "./store.js" */

/** @param {Store} store */
export function mountFiles(store) {
  const { data, stacks, view } = store;
  const fileOf = (/** @type {number} */ stack) => data.functions[stacks.func[stack]].file;
  /** A function of each file: selecting it selects the file. */
  const members = new Map(data.functions.map(({ file }, func) => [file, func]));
  let sums = store.now.weights.sumBy(fileOf);

  const table = new Table({
    title: "File",
    keys() {
      const found =
        store.matches && new Set([...store.matches].map((func) => data.functions[func].file));
      return [...sums.keys()].filter((file) => data.files[file].name && (found?.has(file) ?? true));
    },
    describe: (file) => ({
      name: data.files[file].name,
      place: "",
      owner: data.functions[members.get(file) ?? 0].owner,
    }),
    columns: (mineOnly) =>
      timeColumns(sums, mineOnly ? store.now.weights.ownBy(fileOf) : null, store.now.weights.all),
    choose(file) {
      const sampled = [...store.now.functions.keys()].find(
        (func) => data.functions[func].file === file,
      );
      store.update({ selected: sampled });
    },
  });
  store.watch(["filter"], () => (sums = store.now.weights.sumBy(fileOf)));
  store.watch(["filter", "query"], () => table.render());
  store.watch(["filter", "selected"], () => {
    const file = data.functions[view.selected]?.file ?? -1;
    table.select(file);
    const includes = (/** @type {number} */ func) => data.functions[func].file === file;
    showSource(store, file < 0 ? undefined : { file, name: null, includes });
  });
}
