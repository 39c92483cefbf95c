// Burns the CPU time that its argument gives.

/**
 * A call is long beside the look at the clock, in which a busy machine often switches tasks.
 * @returns {number}
 */
function hotInNode() {
  let total = 0;
  for (let number = 0; number < 3e7; number++) total = (total * 31 + number) | 0;
  return total;
}

while (process.cpuUsage().user < Number(process.argv[2]) * 1e6) hotInNode();
