// The one tooltip that follows the pointer.

import { byId } from "./dom.js";

const POINTER_GAP = 14;

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {Node[]} content
 */
export function showTooltip({ clientX, clientY }, content) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const x = Math.max(0, Math.min(clientX + POINTER_GAP, innerWidth - width - POINTER_GAP));
  const fitsBelow = clientY + POINTER_GAP + height < innerHeight;
  const y = fitsBelow ? clientY + POINTER_GAP : clientY - POINTER_GAP - height;
  tooltip.style.translate = `${x}px ${y}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
