// The source panel: the lines of one function or one file, each with its heat.

import { button, byId, centre, make } from "./dom.js";
import { formatShare, formatTime } from "./format.js";
import { largest } from "./weights.js";

/** @import { Store } from "./store.js" */
/** @import { Sum } from "./weights.js" */

/**
 * @typedef {object} Subject
 * @property {number} file
 * @property {string | null} name The function, or null for the whole file.
 * @property {(func: number) => boolean} includes
 */

const MOST_LINES = 3000;
const CONTEXT_LINES = 3;

/**
 * @param {Store} store
 * @param {Subject | undefined} subject
 */
export function showSource(store, subject) {
  const { data, stacks, now } = store;
  const file = subject && data.files[subject.file];
  byId("source-title").textContent = subject?.name ?? file?.name ?? "Source";
  byId("source-path").textContent = subject?.name ? (file?.name ?? "") : "";
  byId("lines").replaceChildren();
  byId("source-note").textContent = "";
  if (!subject || !file) return;

  const frameOf = (/** @type {number} */ stack) => data.frames[stacks.frame[stack]];
  const lineOf = (/** @type {number} */ stack) =>
    (subject.includes(stacks.func[stack]) && frameOf(stack).line) || -1;
  const heat = now.weights.sumBy(lineOf);
  const text = new Map(
    file.excerpts.flatMap(({ first, lines }) => lines.map((line, index) => [first + index, line])),
  );
  const numbers = chooseLines(subject.name, text, heat);
  const opcodes = opcodesByLine(store, (stack) =>
    frameOf(stack).opcode && lineOf(stack) > 0 ? stacks.frame[stack] : -1,
  );
  const most = heat.get(largest(heat, (sum) => sum.total))?.total ?? 0;
  const own = largest(now.weights.ownBy(lineOf), (time) => time);
  const hottest = own >= 0 ? own : largest(heat, (sum) => sum.total);

  /** @type {HTMLElement | undefined} */
  let focus;
  numbers.forEach((line, index) => {
    if (index > 0 && line > numbers[index - 1] + 1)
      byId("lines").append(
        make("tr", "gap", make("td"), make("td"), make("td"), make("td", "", "⋯")),
      );
    const sum = heat.get(line);
    const row = lineRow(sum, String(line), text.get(line) ?? "");
    if (sum) {
      row.style.setProperty("--heat", String(sum.total / most));
      row.title = `${formatShare(sum.total, now.weights.all)} of the time shown`;
    }
    byId("lines").append(row);
    if (line === hottest) focus = row;
    const instructions = opcodes.get(line);
    if (instructions)
      offerOpcodes(store, row, text.get(line) ?? "", instructions, line === hottest);
  });
  byId("source-note").textContent =
    heat.size === 0
      ? "It has no sampled lines."
      : text.size === 0
        ? "This file's source is not in the report."
        : "";
  byId("source").scrollTo(0, 0);
  if (focus) centre(byId("source"), focus);
}

/**
 * The sampled lines, and the known text around them: for a function, from its `def`.
 * @param {string | null} name
 * @param {Map<number, string>} text
 * @param {Map<number, Sum>} heat
 */
function chooseLines(name, text, heat) {
  const ascending = (/** @type {number} */ a, /** @type {number} */ b) => a - b;
  const sampled = [...heat]
    .sort((a, b) => b[1].total - a[1].total)
    .slice(0, MOST_LINES)
    .map(([line]) => line)
    .sort(ascending);
  let [first, last] = [1, Infinity];
  if (name !== null) {
    const definition = `def ${name.split(".").pop()}(`;
    [first, last] = [sampled[0], sampled[sampled.length - 1]];
    for (let more = 0; more < CONTEXT_LINES && text.get(last + 1)?.trim(); more++) last++;
    let start = first;
    while (text.has(start - 1) && !text.get(start)?.includes(definition)) start--;
    if (text.get(start)?.includes(definition)) first = start;
    else for (let more = 0; more < CONTEXT_LINES && text.get(first - 1)?.trim(); more++) first--;
    while (
      text
        .get(first - 1)
        ?.trimStart()
        .startsWith("@")
    )
      first--;
  }
  const around = [...text.keys()].filter((line) => line >= first && line <= last);
  return [...new Set([...sampled, ...around.slice(0, MOST_LINES)])].sort(ascending);
}

/**
 * @param {Sum | undefined} sum
 * @param {string} number
 * @param {...(Node | string)} code
 */
function lineRow(sum, number, ...code) {
  const times = [sum?.total, sum?.self].map((time) =>
    make("td", "number", time ? formatTime(time) : ""),
  );
  return make(
    "tr",
    sum ? "hot" : "",
    ...times,
    make("td", "number line", number),
    make("td", "code", ...code),
  );
}

/**
 * @param {Store} store
 * @param {(stack: number) => number} frameOf
 */
function opcodesByLine({ data, now }, frameOf) {
  /** @type {Map<number, [number, Sum][]>} */
  const lines = new Map();
  for (const entry of [...now.weights.sumBy(frameOf)].sort((a, b) => b[1].total - a[1].total)) {
    const { line } = data.frames[entry[0]];
    if (!lines.has(line)) lines.set(line, []);
    lines.get(line)?.push(entry);
  }
  return lines;
}

/**
 * Adds a button that lists a line's instructions below it, each with the text that it stands for.
 * @param {Store} store
 * @param {HTMLTableRowElement} row
 * @param {string} text
 * @param {[number, Sum][]} instructions
 * @param {boolean} open
 */
function offerOpcodes({ data }, row, text, instructions, open) {
  const bytes = new TextEncoder().encode(text);
  const rows = instructions.map(([frame, sum]) => {
    const { opcode = "", span } = data.frames[frame];
    const covered = span ? new TextDecoder().decode(bytes.subarray(...span)) : "";
    const detail = lineRow(sum, "", make("b", "", opcode), covered);
    detail.className = "opcode";
    return detail;
  });
  const toggle = button("opcodes", () => show(!rows[0].isConnected), "opcodes");
  const show = (/** @type {boolean} */ shown) => {
    toggle.setAttribute("aria-expanded", String(shown));
    if (shown) row.after(...rows);
    else rows.forEach((detail) => detail.remove());
  };
  row.lastElementChild?.append(toggle);
  show(open);
}
