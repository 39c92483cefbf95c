// The time in each stack under the current filters, and sums over it.

import { STATES } from "./format.js";

/** @import { Stacks } from "./stacks.js" */
/** @import { Cells } from "./types.js" */

/**
 * @typedef {object} Sum
 * @property {number} total
 * @property {number} self
 * @property {number[]} states The total, split by state.
 * @property {number} until The end of the last stack that was counted.
 */

export class Weights {
  /**
   * @param {Stacks} stacks
   * @param {Cells} cells
   * @param {(cell: number) => boolean} keep
   */
  constructor(stacks, cells, keep) {
    this.stacks = stacks;
    /** The time in all the stacks before each one. */
    this.before = new Float64Array(stacks.count + 1);
    /** @type {(Float64Array | null)[]} The same for each state that occurs. */
    this.beforeIn = STATES.map(() => null);
    cells.time.forEach((time, cell) => {
      if (!keep(cell)) return;
      const next = cells.stack[cell] + 1;
      this.before[next] += time;
      (this.beforeIn[cells.state[cell]] ??= new Float64Array(stacks.count + 1))[next] += time;
    });
    for (const sums of [this.before, ...this.beforeIn]) {
      for (let stack = 1; sums && stack < sums.length; stack++) sums[stack] += sums[stack - 1];
    }
    this.all = this.total(0);
  }

  /** @param {number} stack */
  total(stack) {
    return this.before[this.stacks.end[stack]] - this.before[stack];
  }

  /** @param {number} stack */
  self(stack) {
    return this.before[stack + 1] - this.before[stack];
  }

  /**
   * Sums time by a key of each stack's innermost frame. A recursive key counts once.
   * @param {(stack: number) => number} keyOf Negative to leave the frame out.
   */
  sumBy(keyOf) {
    /** @type {Map<number, Sum>} */
    const sums = new Map();
    const { count, end } = this.stacks;
    for (let stack = 1; stack < count; stack++) {
      const total = this.total(stack);
      const key = total > 0 ? keyOf(stack) : -1;
      if (key < 0) continue;
      let sum = sums.get(key);
      if (!sum) sums.set(key, (sum = { total: 0, self: 0, states: STATES.map(() => 0), until: 0 }));
      sum.self += this.self(stack);
      if (stack < sum.until) continue;
      sum.until = end[stack];
      sum.total += total;
      for (let state = 0; state < STATES.length; state++) {
        const before = this.beforeIn[state];
        if (before) sum.states[state] += before[sum.until] - before[stack];
      }
    }
    return sums;
  }

  /**
   * Sums time by a key of each stack's innermost frame of the user's own.
   * @param {(stack: number) => number} keyOf
   */
  ownBy(keyOf) {
    /** @type {Map<number, number>} */
    const sums = new Map();
    const { count, mine } = this.stacks;
    for (let stack = 1; stack < count; stack++) {
      const time = this.self(stack);
      const key = time > 0 && mine[stack] > 0 ? keyOf(mine[stack]) : -1;
      if (key >= 0) sums.set(key, (sums.get(key) ?? 0) + time);
    }
    return sums;
  }
}

/**
 * @template T
 * @param {Iterable<[number, T]>} entries
 * @param {(value: T, key: number) => number} size
 * @returns {number} The key of the largest entry, or -1 when none is above zero.
 */
export function largest(entries, size) {
  let [best, most] = [-1, 0];
  for (const [key, value] of entries) {
    if (size(value, key) > most) [best, most] = [key, size(value, key)];
  }
  return best;
}
