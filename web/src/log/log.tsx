// An attempt's output as a terminal would show it. It follows the log's end, and holds still while the reader has
// scrolled away from there or has selected text.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { size } from "../format";
import { useAction } from "../hooks";
import { Empty, Notice } from "../parts/basics";
import type { RunView } from "../types";
import { Download } from "./download";
import type { LogSource } from "./excerpt";
import { Finder } from "./finder";
import { follow, type Shown, type Target } from "./follow";
import { elementOfRow, lineElements, Rows } from "./rows";

const isAtEnd = (box: HTMLElement): boolean => box.scrollHeight - box.scrollTop - box.clientHeight < 4;

function hasSelection(box: HTMLElement): boolean {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.containsNode(box, true);
}

function useLog(source: LogSource, target: Target) {
  const box = useRef<HTMLDivElement>(null);
  const [shown, setShown] = useState<Shown>();
  const [error, showError] = useState<string>();
  // The last line, and how far down the view it is. Rows may be dropped above it as others are added.
  const pinned = useRef<{ line: HTMLElement; top: number }>();
  // A match near the end of a growing log stays in view until the reader moves on.
  const isOnMatch = useRef(false);
  const wasAtEnd = useRef(true);
  const onScroll = () => (wasAtEnd.current = isAtEnd(box.current!));
  const moveOn = () => (isOnMatch.current = false);
  useEffect(() => {
    const keepAtEnd = () => wasAtEnd.current && box.current?.scrollTo(0, box.current.scrollHeight);
    addEventListener("resize", keepAtEnd);
    return () => removeEventListener("resize", keepAtEnd);
  }, []);
  useEffect(() => {
    const stop = new AbortController();
    isOnMatch.current = target.place === "match";
    const wantsMore = () => !box.current || (isAtEnd(box.current) && !hasSelection(box.current) && !isOnMatch.current);
    const show = (next: Shown) => {
      const line = box.current && lineElements(box.current).at(-1);
      pinned.current = line ? { line, top: line.offsetTop - box.current!.scrollTop } : undefined;
      setShown(next);
    };
    void follow(source, target, { wantsMore, show, showError }, stop.signal);
    return () => stop.abort();
  }, [target]);
  useLayoutEffect(() => {
    const view = box.current;
    if (!view || !shown) return;
    if (shown.scrollTo === "end") {
      view.scrollTop = view.scrollHeight;
    } else if (shown.scrollTo === "anchor") {
      const above = shown.target.place === "match" ? 0.25 : 0.75;
      view.scrollTop = (elementOfRow(view, shown.anchorRow)?.offsetTop ?? 0) - above * view.clientHeight;
    } else if (pinned.current) {
      view.scrollTop = pinned.current.line.offsetTop - pinned.current.top;
    }
  }, [shown]);
  const handlers = { onScroll, onWheel: moveOn, onPointerDown: moveOn, onKeyDown: moveOn };
  return { box, handlers, shown, error };
}

// The caller gives it a new key for another log.
export function Log({ run, job, attempt }: { run: RunView; job: number; attempt: number }) {
  const source = { project: run.project, run: run.id, job, attempt };
  const [target, setTarget] = useState<Target>({ place: "end" });
  const { box, handlers, shown, error } = useLog(source, target);
  const downloading = useAction();
  const rows = useMemo(
    () => shown && <Rows rows={shown.rows} markedRow={shown.target.place === "match" ? shown.anchorRow : null} />,
    [shown],
  );
  const go = (next: Target) => {
    if (box.current && hasSelection(box.current)) getSelection()?.removeAllRanges();
    setTarget(next);
  };
  const problem = <Notice tone="bad" text={error ?? downloading.error} />;
  if (!shown)
    return error ? (
      problem
    ) : (
      <p class="loading" role="status">
        Loading…
      </p>
    );
  const { extent } = shown;
  if (extent.size === 0) {
    const ending = extent.gap_reason ? `The output is missing: ${extent.gap_reason}` : "It wrote nothing";
    return (
      <>
        {problem}
        <Empty title={extent.complete ? ending : "No output yet"} />
      </>
    );
  }
  const start = shown.rows[0]?.offset ?? 0;
  return (
    <>
      <Finder source={source} onMatch={(offset) => go({ place: "match", offset })}>
        <button type="button" onClick={() => go({ place: "start", offset: 0 })}>
          Start
        </button>
        <button type="button" onClick={() => go({ place: "end" })}>
          End
        </button>
        <Download source={source} name={run.name} action={downloading} />
      </Finder>
      {problem}
      <div class="screen" ref={box} tabIndex={0} role="region" aria-label="The log" {...handlers}>
        {start > 0 && (
          <button class="plain" onClick={() => go({ place: "earlier", offset: start })}>
            Show earlier output ({size(start)} more)
          </button>
        )}
        <div class="log">{rows}</div>
        {shown.hasLater && <p>More follows…</p>}
      </div>
      <small>
        {size(extent.size)}
        {!extent.complete && " so far"}. In a terminal:{" "}
        <code>{`inspan logs ${run.id} --project ${run.project} --job ${job} --attempt ${attempt}`}</code>
      </small>
    </>
  );
}
