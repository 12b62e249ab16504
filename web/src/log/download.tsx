// Saves a whole log as a file. A plain link cannot, since it would not carry the login's token.
import { useEffect, useState } from "preact/hooks";
import { call, send } from "../api";
import { size } from "../format";
import type { Action } from "../hooks";
import type { LogExtent } from "../types";
import { logPath, type LogSource } from "./excerpt";

// It stops at about the size that the log had at the start, since a job may write faster than this reads.
async function readAll(source: LogSource, signal: AbortSignal, onProgress: (bytes: number) => void): Promise<Blob> {
  const extent = await call<LogExtent>(logPath(source, "/extent"), { signal });
  const pieces: Blob[] = [];
  for (let cursor: string | null = null; ;) {
    const response = await send(logPath(source, "", { cursor }), { signal });
    const offset = Number(response.headers.get("inspan-offset"));
    const piece = await response.blob();
    pieces.push(piece);
    onProgress(offset + piece.size);
    const isLast = piece.size === 0 || offset >= extent.size || response.headers.get("inspan-complete") === "true";
    if (isLast) return new Blob(pieces, { type: "text/plain" });
    cursor = response.headers.get("inspan-cursor");
  }
}

function save(blob: Blob, name: string): void {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function Download({ source, name, action }: { source: LogSource; name: string; action: Action }) {
  const [stop] = useState(() => new AbortController());
  const [bytes, setBytes] = useState(0);
  useEffect(() => () => stop.abort(), []);
  const download = async () => {
    setBytes(0);
    save(await readAll(source, stop.signal, setBytes), `${name}-job${source.job}-attempt${source.attempt}.log`);
  };
  return (
    <button type="button" disabled={action.busy} onClick={() => action.run(download)}>
      {action.busy ? `${size(bytes)}…` : "Download"}
    </button>
  );
}
