// Reads and works a report as its user does: by what is on screen, the pointer and the keys.

const ROW_HEIGHT = 20;

export class Report {
  constructor(page) {
    this.page = page;
  }

  /** The visible text, with its white space collapsed. */
  async text(selector) {
    return (await this.page.innerText(selector)).replace(/\s+/g, " ").trim();
  }

  /** The text of each match. */
  async texts(selector) {
    const texts = await this.page.locator(selector).allInnerTexts();
    return texts.map((text) => text.replace(/\s+/g, " ").trim());
  }

  /** The names in the table, in order. */
  names() {
    return this.texts("#list tbody .name");
  }

  /** The figures of one of the table's rows. */
  figures(row) {
    return this.texts(`#list tbody tr:nth-child(${row + 1}) .number`);
  }

  /** The source lines that have heat. */
  hotLines() {
    return this.texts("#lines .hot");
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** Points at a visible row of the flame graph, at a fraction of its width, and reads the tooltip. */
  async flame(row, x) {
    const box = await this.page.locator("#flame-canvas").boundingBox();
    await this.page.mouse.move(box.x + x * box.width, box.y + (row + 0.5) * ROW_HEIGHT);
    return (await this.page.isVisible("#tooltip")) ? this.text("#tooltip") : null;
  }

  async clickFlame(row, x) {
    await this.flame(row, x);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** Which of the theme's colours a canvas has at a fraction of its width, `y` pixels down. */
  colour(canvas, x, y) {
    return this.page.locator(canvas).evaluate(
      (element, [x, y]) => {
        const probe = document.createElement("canvas").getContext("2d");
        probe.drawImage(element, -Math.round(x * element.width), -y);
        const [red, green, blue] = probe.getImageData(0, 0, 1, 1).data;
        const names = [
          "mine",
          "library",
          "stdlib",
          "match",
          "slower",
          "faster",
          "same",
          "running",
          "gil",
          "blocked",
        ];
        return names.find((name) => {
          probe.fillStyle = getComputedStyle(element).getPropertyValue(`--${name}`);
          const wanted = probe.fillStyle.match(/\w\w/g).map((hex) => parseInt(hex, 16));
          return [red, green, blue].every((value, index) => Math.abs(value - wanted[index]) <= 2);
        });
      },
      [x, y],
    );
  }

  flameColour(row, x) {
    return this.colour("#flame-canvas", x, row * ROW_HEIGHT + 3);
  }

  /** Drags across the timeline, between two fractions of its width. */
  async selectRange(from, to) {
    const box = await this.page.locator("#track").boundingBox();
    await this.page.mouse.move(box.x + from * box.width, box.y + 5);
    await this.page.mouse.down();
    await this.page.mouse.move(box.x + to * box.width, box.y + 5, { steps: 2 });
    await this.page.mouse.up();
  }
}
