// Turns a job's output into rows of styled text, with xterm.js as the terminal emulator. This file is bundled apart
// from the rest, and is loaded only when a log is shown.
//
// The emulator is headless: it has no way to reach the document, so output cannot set the title, write the clipboard or
// make a link. xterm.js's own renderer would also need inline styles, which the content security policy forbids.
import { Terminal, type IBufferCell, type IFunctionIdentifier } from "@xterm/headless";

export interface Span {
  text: string;
  style?: Record<string, string>;
}

export interface Row {
  number: number;
  offset: number; // Where in the log the cursor first came to this row.
  isWrapped: boolean; // It continues the row above.
  spans: Span[];
}

// A carriage return goes back only within a row, so rows are wider than any progress bar. The page wraps them again.
const COLUMNS = 512;
const SCREEN_ROWS = 100;
const PIECES_PER_WRITE = 500;

// These would hide output, as the alternate screen does, or would repeat work as often as the job says.
const IGNORED_CSI: IFunctionIdentifier[] = [
  ...[..."ILMSTZbhlr"].map((final) => ({ final })),
  ...[..."hlJ"].map((final) => ({ prefix: "?", final })),
  ...[..."@A"].map((final) => ({ intermediates: " ", final })),
  ...[..."}~"].map((final) => ({ intermediates: "'", final })),
];
const IGNORED_ESC: IFunctionIdentifier[] = [{ final: "c" }, { intermediates: "#", final: "8" }];
const NEWLINE = 0x0a;
const CAN = 0x18;
const HYPERLINK = 8;
const ERASE_SCROLLBACK = 3;

// xterm's 256 colours are 16 of the theme's, a cube of 6 by 6 by 6, and 24 greys.
function colourOf(value: number, isRgb: boolean): string {
  if (isRgb) return `#${value.toString(16).padStart(6, "0")}`;
  if (value < 16) return `var(--ansi${value})`;
  const level = (step: number) => Math.floor((value - 16) / step) % 6;
  const parts =
    value < 232 ? [36, 6, 1].map((step) => level(step) && 55 + 40 * level(step)) : [0, 0, 0].fill(10 * value - 2312);
  return `rgb(${parts.join(" ")})`;
}

function styleOf(cell: IBufferCell): Span["style"] {
  if (cell.isAttributeDefault()) return undefined;
  const text = cell.isFgDefault() ? "" : colourOf(cell.getFgColor(), cell.isFgRGB());
  const back = cell.isBgDefault() ? "" : colourOf(cell.getBgColor(), cell.isBgRGB());
  return {
    color: cell.isInverse() ? back || "var(--screen)" : text,
    backgroundColor: cell.isInverse() ? text || "var(--ink)" : back,
    fontWeight: cell.isBold() ? "bold" : "",
    fontStyle: cell.isItalic() ? "italic" : "",
    opacity: cell.isDim() ? "0.7" : "",
    textDecoration: cell.isUnderline() ? "underline" : cell.isStrikethrough() ? "line-through" : "",
  };
}

// An escape sequence that is never closed, as in binary output, would hide all that follows. CAN ends it with its line.
function withSequencesEnded(piece: Uint8Array): Uint8Array {
  if (piece.at(-1) !== NEWLINE) return piece;
  const ended = new Uint8Array(piece.length + 1);
  ended.set(piece);
  ended.set([CAN, NEWLINE], piece.length - 1);
  return ended;
}

export class Screen {
  private readonly terminal = new Terminal({
    cols: COLUMNS,
    rows: SCREEN_ROWS,
    scrollback: 1,
    convertEol: true,
    scrollOnEraseInDisplay: true,
    allowProposedApi: true,
    logLevel: "off",
  });
  private history: Row[] = []; // The rows that have scrolled off the screen, and so can no longer change.
  private top = 0; // The number of the screen's first row.
  private readonly offsets: number[]; // Those of the screen's rows that the cursor has come to.

  constructor(
    private offset: number,
    private readonly maxRows: number,
  ) {
    this.offsets = [offset];
    const { parser } = this.terminal;
    for (const each of IGNORED_CSI) parser.registerCsiHandler(each, () => true);
    for (const each of IGNORED_ESC) parser.registerEscHandler(each, () => true);
    parser.registerCsiHandler({ final: "J" }, ([mode]) => mode === ERASE_SCROLLBACK);
    parser.registerOscHandler(HYPERLINK, () => true);
    this.terminal.onScroll(() => {
      this.history.push(this.rowAt(-1));
      this.offsets.shift();
      this.top += 1;
      if (this.history.length > 2 * maxRows) this.history = this.history.slice(-maxRows);
    });
  }

  get cursorRow(): number {
    return this.top + this.terminal.buffer.active.cursorY;
  }

  // Writes the first few hundred lines of `bytes`, which are at `offset` in the log. Returns how many bytes that was.
  async write(bytes: Uint8Array, offset: number): Promise<number> {
    let done = 0;
    for (let count = 0; count < PIECES_PER_WRITE && done < bytes.length; count++) {
      const rest = bytes.subarray(done, done + COLUMNS);
      const piece = rest.subarray(0, rest.indexOf(NEWLINE) + 1 || rest.length);
      done += piece.length;
      const end = offset + done;
      this.terminal.write(withSequencesEnded(piece), () => this.arriveAt(end));
    }
    await new Promise<void>((resolve) => this.terminal.write("", resolve));
    return done;
  }

  // Writes a line of inspan's own in place of output that is missing up to `offset`.
  async writeNote(text: string, offset: number): Promise<void> {
    const newline = this.terminal.buffer.active.cursorX > 0 ? "\n" : "";
    // CAN ends an escape sequence that the gap has cut short.
    await new Promise<void>((resolve) => this.terminal.write(`\x18${newline}\x1b[0;33m${text}\x1b[0m`, resolve));
    this.arriveAt(this.offset);
    await new Promise<void>((resolve) => this.terminal.write("\n", resolve));
    this.arriveAt(offset);
  }

  rows(): Row[] {
    const screen = Array.from({ length: SCREEN_ROWS }, (_, index) => this.rowAt(index));
    while (screen.at(-1)?.spans.length === 0) screen.pop();
    return [...this.history, ...screen].slice(-this.maxRows);
  }

  private arriveAt(offset: number): void {
    this.offset = offset;
    while (this.offsets.length <= this.terminal.buffer.active.cursorY) this.offsets.push(offset);
  }

  // Row -1 is the one that has just scrolled off the screen, while it is not yet in the history.
  private rowAt(index: number): Row {
    const buffer = this.terminal.buffer.active;
    const line = buffer.getLine(buffer.baseY + index)!;
    const spans: Span[] = [];
    const cell = buffer.getNullCell();
    let lastStyle: string | undefined;
    for (let column = 0, left = line.translateToString(true).length; left > 0 && column < COLUMNS; column++) {
      line.getCell(column, cell);
      if (cell.getWidth() === 0) continue; // It is the second half of a wide character.
      const text = cell.getChars() || " ";
      const style = styleOf(cell);
      const thisStyle = style && Object.values(style).join();
      if (spans.length > 0 && thisStyle === lastStyle) spans.at(-1)!.text += text;
      else spans.push({ text, style });
      lastStyle = thisStyle;
      left -= text.length;
    }
    const place = Math.max(index, 0);
    return { number: this.top + place, offset: this.offsets[place] ?? this.offset, isWrapped: line.isWrapped, spans };
  }
}
