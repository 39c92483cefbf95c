// The flame graph's tree. A node's children are worked out when it is first drawn, because the
// whole inverted tree can be as large as the square of the depth.

/** @import { Store } from "./store.js" */
/** @import { Weights } from "./weights.js" */

/**
 * A place in the stack tree whose frame comes next. `leaf` is where an inverted walk began.
 * @typedef {{stack: number, leaf: number}} Cursor
 */

/**
 * @typedef {object} FlameNode
 * @property {string | number} key What sets it apart from its siblings.
 * @property {FlameNode | null} parent
 * @property {number} func
 * @property {number} line 0 unless the graph is by line.
 * @property {number} time
 * @property {number} otherTime In a comparison, the time on the side that does not set the widths.
 * @property {Cursor[]} cursors
 * @property {FlameNode[] | null} children
 * @property {string[]} packages The libraries entered since the user's last frame.
 * @property {Set<number> | null} hidden The functions folded into it.
 * @property {boolean} open Whether library frames below it are shown although folding is on.
 */

/** @typedef {{key: string | number, open: boolean}[]} ZoomPath */

const REMEMBERED_PACKAGES = 16;

export class Tree {
  /**
   * @param {Store} store
   * @param {Weights} weights
   * @param {Weights | undefined} other
   */
  constructor({ data, stacks, view }, weights, other) {
    this.data = data;
    this.stacks = stacks;
    this.shape = { ...view };
    this.weights = weights;
    this.other = other;
    this.root = this.#node(null, "", 0, 0);
    this.root.time = weights.all;
    this.root.otherTime = other?.all ?? 0;
    if (!view.inverted) this.#advance({ stack: 0, leaf: 0 }, this.root.cursors);
    for (let stack = 1; view.inverted && stack < stacks.count; stack++) {
      if (weights.self(stack) > 0 || other?.self(stack))
        this.root.cursors.push({ stack, leaf: stack });
    }
  }

  /**
   * Widest first. With folding, a run of library frames keeps only its entry into each package.
   * @param {FlameNode} node
   */
  children(node) {
    if (node.children) return node.children;
    /** @type {Map<string | number, FlameNode>} */
    const groups = new Map();
    const folds = this.shape.folded && !node.open;
    for (let cursor; (cursor = node.cursors.pop());) {
      const func = this.stacks.func[cursor.stack];
      if (
        folds &&
        this.#isLibrary(func) &&
        node.packages.includes(this.data.functions[func].package)
      ) {
        (node.hidden ??= new Set()).add(func);
        this.#advance(cursor, node.cursors);
        continue;
      }
      const line = this.shape.byLine ? this.data.frames[this.stacks.frame[cursor.stack]].line : 0;
      const key = line ? `${func}:${line}` : func;
      let child = groups.get(key);
      if (!child) groups.set(key, (child = this.#node(node, key, func, line)));
      child.time += this.#time(cursor, this.weights);
      if (this.other) child.otherTime += this.#time(cursor, this.other);
      this.#advance(cursor, child.cursors);
    }
    const children = [...groups.values()].filter((child) => child.time > 0);
    node.children = children.sort((a, b) => b.time - a.time || a.func - b.func || a.line - b.line);
    return node.children;
  }

  /**
   * Follows a path as far as it exists under the current filters.
   * @param {ZoomPath} path
   */
  find(path) {
    let node = this.root;
    for (const { key, open } of path) {
      const child = this.children(node).find((candidate) => candidate.key === key);
      if (!child) break;
      child.open ||= open;
      node = child;
    }
    return node;
  }

  /**
   * The path that zooms to a node. Zooming to a folded library unfolds it.
   * @param {FlameNode} target
   * @returns {ZoomPath}
   */
  pathTo(target) {
    const unfolds = (/** @type {FlameNode} */ node) => node === target && node.hidden !== null;
    return lineage(target)
      .slice(1)
      .map((node) => ({ key: node.key, open: node.open || unfolds(node) }));
  }

  /** @param {number} func */
  #isLibrary(func) {
    const { owner } = this.data.functions[func];
    return owner === "library" || owner === "stdlib";
  }

  /**
   * @param {FlameNode | null} parent
   * @param {string | number} key
   * @param {number} func
   * @param {number} line
   * @returns {FlameNode}
   */
  #node(parent, key, func, line) {
    const entry = this.data.functions[func];
    const outer = entry.owner === "mine" ? null : parent;
    let packages = outer?.packages ?? [];
    if (this.#isLibrary(func))
      packages = [entry.package, ...packages.slice(0, REMEMBERED_PACKAGES)];
    const open = outer?.open ?? false;
    return {
      key,
      parent,
      func,
      line,
      time: 0,
      otherTime: 0,
      cursors: [],
      children: null,
      packages,
      hidden: null,
      open,
    };
  }

  /**
   * @param {Cursor} cursor
   * @param {Weights} weights
   */
  #time({ stack, leaf }, weights) {
    return this.shape.inverted ? weights.self(leaf) : weights.total(stack);
  }

  /**
   * @param {Cursor} cursor
   * @param {Cursor[]} into
   */
  #advance(cursor, into) {
    const { parent, end } = this.stacks;
    if (this.shape.inverted) {
      cursor.stack = parent[cursor.stack];
      if (cursor.stack > 0) into.push(cursor);
      return;
    }
    for (let stack = cursor.stack + 1; stack < end[cursor.stack]; stack = end[stack]) {
      if (this.weights.total(stack) > 0 || this.other?.total(stack))
        into.push({ stack, leaf: stack });
    }
  }
}

/**
 * The nodes from the root to this one.
 * @param {FlameNode} node
 */
export function lineage(node) {
  const nodes = [node];
  for (let above = node.parent; above; above = above.parent) nodes.push(above);
  return nodes.reverse();
}
