// A comparison's figures: how a function or a node differs from the baseline.

import { make } from "./dom.js";
import { formatTime } from "./format.js";
import { largest } from "./weights.js";

/** @import { Store } from "./store.js" */
/** @import { Column } from "./table.js" */
/** @import { FlameNode } from "./tree.js" */

/**
 * @typedef {object} Change
 * @property {number} before
 * @property {number} after
 * @property {"slower" | "faster" | "same"} verdict
 */

/** Noise is judged by function. A node takes the verdict if it holds this much of the change. */
const TELLING_PART = 0.2;

/**
 * @param {Store} store
 * @param {number} func
 * @returns {Change}
 */
function changeOf({ baseline, now, changed }, func) {
  const [before, after] = [baseline, now].map(
    (side) => (func ? side?.functions.get(func)?.total : side?.weights.all) ?? 0,
  );
  return {
    before,
    after,
    verdict: !changed.has(func) ? "same" : after > before ? "slower" : "faster",
  };
}

/**
 * @param {Store} store
 * @param {FlameNode} node
 * @returns {Change}
 */
export function changeOfNode(store, { func, time, otherTime }) {
  const [before, after] = store.view.baselineWidths ? [time, otherTime] : [otherTime, time];
  const whole = changeOf(store, func);
  const tells = (after - before) / (whole.after - whole.before) >= TELLING_PART;
  return { before, after, verdict: tells ? whole.verdict : "same" };
}

/** @param {Change} change */
export function formatChange({ before, after }) {
  return after === before
    ? "0"
    : `${after > before ? "+" : "−"}${formatTime(Math.abs(after - before))}`;
}

/** @param {Change} change */
export function describeChange(change) {
  const { before, after, verdict } = change;
  const percent = Math.round((100 * Math.abs(after - before)) / before);
  const relative = !before ? "new" : !after ? "gone" : `${after > before ? "+" : "−"}${percent}%`;
  const remark = verdict === "same" ? "no clear change" : `${formatChange(change)}, ${relative}`;
  return `${formatTime(before)} → ${formatTime(after)} (${remark})`;
}

/**
 * The functions of either side.
 * @param {Store} store
 */
export function comparedFunctions({ baseline, now }) {
  return [...new Set([...now.functions.keys(), ...(baseline?.functions.keys() ?? [])])];
}

/**
 * @param {Store} store
 * @returns {Column[]}
 */
export function changeColumns(store) {
  /** @type {Column} */
  const difference = {
    title: "Change",
    help: "The change in total time. It is grey when sampling noise could explain it",
    className: "medium",
    value(func) {
      const { before, after, verdict } = changeOf(store, func);
      return verdict === "same" ? -1 / (1 + after) : Math.abs(after - before);
    },
    cell: (func) =>
      make("span", `change ${changeOf(store, func).verdict}`, formatChange(changeOf(store, func))),
  };
  const side = (/** @type {"before" | "after"} */ key, /** @type {string} */ title) => {
    const value = (/** @type {number} */ func) => changeOf(store, func)[key];
    return {
      title,
      help: "Total time",
      value,
      cell: (/** @type {number} */ func) => formatTime(value(func)),
    };
  };
  return [difference, side("before", "Baseline"), side("after", "Now")];
}

/**
 * The changed function whose own time moved the most, the user's if there is one. Otherwise -1.
 * @param {Store} store
 */
export function mainChange(store) {
  const { baseline, now, changed } = store;
  const among = [...changed.entries()];
  const own = largest(among, (func) =>
    Math.abs((now.own.get(func) ?? 0) - (baseline?.own.get(func) ?? 0)),
  );
  if (own >= 0) return own;
  return largest(among, (func) =>
    Math.abs((now.functions.get(func)?.self ?? 0) - (baseline?.functions.get(func)?.self ?? 0)),
  );
}

/** @param {Store} store */
export function changeFinding(store) {
  const func = mainChange(store);
  const all = `All code: ${describeChange(changeOf(store, 0))}.`;
  if (func < 0)
    return { func, lead: "No function changed by more than sampling noise", detail: all };
  return {
    func,
    lead: "Largest change",
    detail: `${describeChange(changeOf(store, func))}. ${all}`,
  };
}
