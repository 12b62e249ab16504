// A search of a whole log, which the server does a part at a time.
import { useEffect, useState } from "preact/hooks";
import { call, withQuery } from "../api";
import { messageOf } from "../hooks";
import type { LogLines } from "../types";
import type { LogSource } from "./excerpt";

export type Question = { grep: string; ignore_case: boolean } | { errors: true };

export interface Found {
  question?: Question;
  offsets: number[];
  cursor?: string;
  isComplete?: boolean;
  progress?: number; // The fraction of the log that has been searched.
  error?: string;
}

const PAGE = 200;

// Searches until it has a page of matches beyond the one with the index `current`, or has come to the log's end.
export function useSearch({ project, run, job, attempt }: LogSource, question: Question | undefined, current: number) {
  const [last, setLast] = useState<Found>({ offsets: [] });
  const found: Found = last.question === question ? last : { question, offsets: [] };
  const isSearching = !!question && !found.isComplete && !found.error && found.offsets.length < current + PAGE;
  useEffect(() => {
    if (!isSearching) return;
    const stop = new AbortController();
    const body = { ...question, job, attempt, limit: PAGE, cursor: found.cursor };
    call<LogLines>(withQuery(`runs/${run}/logs/lines`, { project }), { body, signal: stop.signal }).then(
      ({ lines, cursor, more, scanned, size }) => {
        const offsets = [...found.offsets, ...lines.flatMap((line) => line.match ?? [])];
        if (!stop.signal.aborted) setLast({ question, offsets, cursor, isComplete: !more, progress: scanned / size });
      },
      (error) => stop.signal.aborted || setLast({ ...found, error: messageOf(error) }),
    );
    return () => stop.abort();
  }, [question, last, isSearching]);
  return { ...found, isSearching };
}
