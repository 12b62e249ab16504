// A stretch of a log, read from the server and played through a terminal. It grows at its end and forgets its start, so
// a log of any size takes the same memory.
import { call, send, withQuery, type Query } from "../api";
import { size } from "../format";
import type { LogExtent } from "../types";
import type { Row, Screen } from "./terminal";

// One attempt of one job.
export interface LogSource {
  project: string;
  run: number;
  job: number;
  attempt: number;
}

export function logPath({ run, ...source }: LogSource, route: string, query: Query = {}): string {
  return withQuery(`runs/${run}/logs${route}`, { ...source, ...query });
}

const KILOBYTE = 1024;
const MEGABYTE = 1024 * KILOBYTE;
const MAX_ROWS = 3000;
const ROWS_PER_STEP = 300;
const MAX_BYTES_PER_STEP = 16 * MEGABYTE;

// A progress bar can take megabytes for one row, so ever more bytes are read until they make enough rows.
const LOOKBACKS = [
  { bytes: 32 * KILOBYTE, enoughRows: 200 },
  { bytes: 256 * KILOBYTE, enoughRows: 200 },
  { bytes: 2 * MEGABYTE, enoughRows: 20 },
  { bytes: MAX_BYTES_PER_STEP, enoughRows: 20 },
];

// Returns the offset that has `bytes` of kept output between it and `offset`.
function stepBack(offset: number, bytes: number, gaps: LogExtent["gaps"]): number {
  let start = offset - bytes;
  for (const gap of [...gaps].reverse()) {
    const end = Math.min(gap.offset + gap.length, offset);
    if (gap.offset < offset && end > start) start -= end - gap.offset;
  }
  return Math.max(start, 0);
}

export class Excerpt {
  anchorRow = 0; // The row of the offset that it was opened at.
  hasReachedEnd = false;
  private firstRow = 0;
  private unwritten = new Uint8Array();
  private version: string | null = null;

  private constructor(
    private readonly source: LogSource,
    private readonly signal: AbortSignal,
    private readonly screen: Screen,
    private end: number,
    readonly extent: LogExtent,
  ) {}

  // Opens the rows around an offset, or the last rows if there is none.
  static async open(source: LogSource, offset: number | null, signal: AbortSignal): Promise<Excerpt> {
    const [{ Screen }, extent] = await Promise.all([
      import("./terminal.js"),
      call<LogExtent>(logPath(source, "/extent"), { signal }),
    ]);
    const anchor = Math.min(offset ?? extent.size, extent.size);
    let excerpt!: Excerpt;
    for (const { bytes, enoughRows } of LOOKBACKS) {
      const start = stepBack(anchor, bytes, extent.gaps);
      excerpt = new Excerpt(source, signal, new Screen(start, MAX_ROWS), start, extent);
      await excerpt.readTo(anchor);
      excerpt.anchorRow = excerpt.screen.cursorRow;
      if (start === 0) break;
      if (excerpt.anchorRow < enoughRows) continue;
      excerpt.firstRow = 1; // The first row lacks its beginning.
      break;
    }
    excerpt.firstRow = Math.max(excerpt.firstRow, excerpt.anchorRow - MAX_ROWS / 3);
    if (offset === null) excerpt.hasReachedEnd = true;
    else await excerpt.readOn();
    return excerpt;
  }

  get rows(): Row[] {
    return this.screen.rows().filter((row) => row.number >= this.firstRow);
  }

  get bytesLeft(): number {
    return this.extent.size - this.end;
  }

  get isFinished(): boolean {
    return this.extent.complete && this.bytesLeft <= 0;
  }

  // Reads the next few hundred rows.
  async readOn(): Promise<void> {
    const enough = this.screen.cursorRow + ROWS_PER_STEP;
    await this.readTo(this.end + MAX_BYTES_PER_STEP, () => this.screen.cursorRow >= enough);
    this.hasReachedEnd ||= this.bytesLeft <= 0;
  }

  // Waits a while for new output, and reads all of it. Returns false if there is so much that it is better to skip it.
  async catchUp(): Promise<boolean> {
    if (this.unwritten.length === 0) await this.fetch(MEGABYTE, this.version);
    if (this.bytesLeft > MEGABYTE) return false;
    await this.readTo(this.extent.size);
    return true;
  }

  private async readTo(limit: number, isEnough = () => false): Promise<void> {
    const start = this.end;
    const stop = Math.min(limit, this.extent.size);
    while (this.end < stop && !isEnough()) {
      this.signal.throwIfAborted();
      const length = Math.min(stop - this.end, MEGABYTE, 256 * KILOBYTE + this.end - start);
      if (this.unwritten.length === 0 && !(await this.fetch(length))) return;
      const written = await this.screen.write(this.unwritten, this.end);
      this.unwritten = this.unwritten.subarray(written);
      this.end += written;
    }
  }

  // Returns whether the server had anything, even if that was only a gap.
  private async fetch(length: number, after_version: string | null = null): Promise<boolean> {
    const path = logPath(this.source, "/range", { offset: this.end, length, after_version });
    const response = await send(path, { signal: this.signal });
    this.unwritten = new Uint8Array(await response.arrayBuffer());
    this.version = response.headers.get("inspan-run-version");
    this.extent.size = Number(response.headers.get("inspan-size"));
    this.extent.complete ||= response.headers.get("inspan-complete") === "true";
    const missing = Number(response.headers.get("inspan-offset")) - this.end;
    if (missing > 0) {
      const reason = this.extent.gap_reason ? `: ${this.extent.gap_reason}` : "";
      this.end += missing;
      await this.screen.writeNote(`[inspan: ${size(missing)} of output is missing here${reason}]`, this.end);
    }
    return missing > 0 || this.unwritten.length > 0;
  }
}
