// Burns the CPU time that its argument gives.

/** @returns {number} */
function hotInNode() {
  let total = 0;
  for (let number = 0; number < 1e6; number++) total = (total * 31 + number) | 0;
  return total;
}

while (process.cpuUsage().user < Number(process.argv[2]) * 1e6) hotInNode();
