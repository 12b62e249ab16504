// Keeps an excerpt of a log in view, and extends it whenever the reader is at its end.
import { messageOf, RETRY_MS } from "../hooks";
import type { LogExtent } from "../types";
import { Excerpt, type LogSource } from "./excerpt";
import type { Row } from "./terminal";

// Where the reader has asked to be.
export type Target = { place: "end" } | { place: "start" | "earlier" | "match"; offset: number };

export interface Shown {
  rows: Row[];
  extent: LogExtent;
  scrollTo: "end" | "anchor" | null; // With null, the rows in view stay where they are.
  anchorRow: number;
  target: Target;
  hasLater: boolean;
}

export interface Reader {
  wantsMore: () => boolean;
  show: (shown: Shown) => void;
  showError: (error?: string) => void;
}

const PAUSE_MS = 150;

const sleep = (milliseconds: number) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function follow(source: LogSource, asked: Target, reader: Reader, signal: AbortSignal): Promise<void> {
  let target = asked;
  let excerpt: Excerpt | undefined;
  const untilWanted = async () => {
    while (!signal.aborted && (document.hidden || !reader.wantsMore())) await sleep(PAUSE_MS);
    signal.throwIfAborted();
  };
  while (!excerpt?.isFinished) {
    try {
      let scrollTo: Shown["scrollTo"];
      if (excerpt) {
        await untilWanted();
        scrollTo = excerpt.hasReachedEnd ? "end" : null;
        if (!excerpt.hasReachedEnd) {
          await excerpt.readOn();
        } else if (!(await excerpt.catchUp())) {
          excerpt = await Excerpt.open(source, null, signal);
          target = { place: "end" };
        }
        // The reader may have scrolled or selected meanwhile.
        await untilWanted();
      } else {
        excerpt = await Excerpt.open(source, target.place === "end" ? null : target.offset, signal);
        scrollTo = target.place === "end" ? "end" : "anchor";
      }
      signal.throwIfAborted();
      const { rows, extent, anchorRow, hasReachedEnd } = excerpt;
      reader.show({ rows, extent: { ...extent }, scrollTo, anchorRow, target, hasLater: !hasReachedEnd });
      reader.showError(undefined);
      await sleep(PAUSE_MS);
    } catch (error) {
      if (signal.aborted) return;
      reader.showError(messageOf(error));
      await sleep(RETRY_MS);
    }
  }
}
