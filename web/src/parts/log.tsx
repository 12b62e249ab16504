// The end of an attempt's output, followed as it grows.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { send, withQuery, type Query } from "../api";
import { size } from "../format";
import { messageOf } from "../hooks";
import { Empty, Notice } from "./basics";

const FIRST_TAIL = 64 * 1024;
const LONGEST_TAIL = 4 * 1024 * 1024;

// Colours are dropped, a line that was redrawn shows its last state, and any other control character is spelt out.
function readable(text: string): string {
  /* eslint-disable no-control-regex */
  return text
    .replace(/\x1b\[[\d;]*[mK]/g, "")
    .replace(/\r+(?=\n|$)/g, "")
    .split("\n")
    .map((line) => line.slice(line.lastIndexOf("\r") + 1))
    .join("\n")
    .replace(/[\x00-\x08\x0b-\x1f\x7f]/g, (code) => `\\x${code.charCodeAt(0).toString(16).padStart(2, "0")}`);
  /* eslint-enable no-control-regex */
}

interface Shown {
  text: string;
  cut?: boolean;
  complete?: boolean;
  error?: string;
}

async function follow(path: string, query: Query, tail: number, signal: AbortSignal, show: (shown: Shown) => void) {
  const decoder = new TextDecoder();
  let shown: Shown = { text: "" };
  let next: Query = { tail };
  while (!shown.complete && !signal.aborted) {
    try {
      const response = await send(withQuery(path, { ...query, ...next }), { signal });
      const bytes = await response.arrayBuffer();
      const text = shown.text + decoder.decode(bytes, { stream: true });
      const cut = shown.cut ?? response.headers.get("inspan-offset") !== "0";
      const tooLong = text.length > 2 * tail;
      shown = {
        text: tooLong ? text.slice(-tail) : text,
        cut: cut || tooLong,
        complete: response.headers.get("inspan-complete") === "true",
      };
      // A job may write faster than anyone could read. A full page shows that, and then it skips to the end.
      const isBehind = bytes.byteLength > Math.max(tail, 512 * 1024) && !shown.complete;
      next = isBehind
        ? { tail }
        : { cursor: response.headers.get("inspan-cursor"), after_version: response.headers.get("inspan-run-version") };
      if (!signal.aborted) show(shown);
      if (isBehind) shown = { text: "", cut: true };
    } catch (error) {
      if (!signal.aborted) show({ ...shown, error: messageOf(error) });
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

export function Log({ project, run, job, attempt }: { project: string; run: number; job: number; attempt: number }) {
  const [tail, setTail] = useState(FIRST_TAIL);
  const [shown, setShown] = useState<Shown>();
  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  useEffect(() => {
    const stop = new AbortController();
    void follow(`runs/${run}/logs`, { project, job, attempt }, tail, stop.signal, setShown);
    return () => stop.abort();
  }, [project, run, job, attempt, tail]);
  useLayoutEffect(() => {
    if (box.current && atEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [shown]);
  const onScroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = box.current!;
    atEnd.current = scrollHeight - scrollTop - clientHeight < 30;
  };
  return (
    <>
      <Notice tone="bad" text={shown?.error} />
      {shown?.cut && (
        <p class="dim">
          This is its end;{" "}
          <code>
            inspan logs {run} --project {project} --job {job} --attempt {attempt}
          </code>{" "}
          has it all.{" "}
          {tail < LONGEST_TAIL && <button onClick={() => setTail(tail * 8)}>Show the last {size(tail * 8)}</button>}
        </p>
      )}
      {shown?.text ? (
        <pre class="log" ref={box} tabIndex={0} aria-label="Output" onScroll={onScroll}>
          {readable(shown.text)}
        </pre>
      ) : (
        shown && <Empty title={shown.complete ? "It wrote nothing" : "No output yet"} />
      )}
    </>
  );
}
