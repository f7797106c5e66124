import xterm from "@xterm/headless";

export const SCREEN_SIZE = { cols: 160, rows: 40 };
const SCROLLBACK_LINES = 1000;

/** The state of a terminal's display. */
export class Screen {
  readonly emulator = new xterm.Terminal({
    ...SCREEN_SIZE,
    scrollback: SCROLLBACK_LINES,
    allowProposedApi: true,
    logLevel: "off",
  });
  /** The number of lines that have left the screen since the last `readText`. */
  #scrolledLineCount = 0;

  constructor() {
    let baseRow = 0;
    this.emulator.onScroll(() => {
      const { type, baseY } = this.emulator.buffer.active;
      if (type !== "normal") return;
      if (baseY > baseRow || baseY === SCROLLBACK_LINES) this.#scrolledLineCount++;
      baseRow = baseY;
    });
  }

  /** Resolves once `chunk` is on the screen. */
  writeChunk(chunk: Uint8Array): Promise<void> {
    return new Promise((resolve) => this.emulator.write(chunk, resolve));
  }

  /** Returns the lines that have left the screen since the last call, then the screen. Wrapped lines are joined. */
  readText(): string {
    const buffer = this.emulator.buffer.active;
    const isFullScreen = buffer.type === "alternate";
    const scrolledLineCount = isFullScreen ? 0 : this.#scrolledLineCount;
    if (!isFullScreen) this.#scrolledLineCount = 0;
    let firstRow = Math.max(0, buffer.baseY - scrolledLineCount);
    while (firstRow > 0 && buffer.getLine(firstRow)?.isWrapped) firstRow--;
    const lostLineCount = buffer.baseY === SCROLLBACK_LINES ? scrolledLineCount - SCROLLBACK_LINES : 0;
    let text = "";
    for (let row = firstRow; row < buffer.length; row++) {
      const isContinued = buffer.getLine(row + 1)?.isWrapped;
      const line = buffer.getLine(row)?.translateToString(true) ?? "";
      text += isContinued ? line : `${line.trimEnd()}\n`;
    }
    return [
      ...(lostLineCount > 0 ? [`[... ${lostLineCount} lines left out ...]`] : []),
      text.trimEnd(),
      ...(isFullScreen ? [`[cursor: row ${buffer.cursorY + 1}, column ${buffer.cursorX + 1}]`] : []),
    ].join("\n");
  }
}
