// Draws a terminal's rows as text, with a row that was wrapped joined to the one above.
import type { Row } from "./terminal";

function linesOf(rows: Row[]): Row[][] {
  const lines: Row[][] = [];
  for (const row of rows) {
    if (row.isWrapped && lines.length > 0) lines.at(-1)!.push(row);
    else lines.push([row]);
  }
  return lines;
}

export function Rows({ rows, markedRow }: { rows: Row[]; markedRow: number | null }) {
  return (
    <>
      {linesOf(rows).map((line) => {
        const spans = line.flatMap((row) => row.spans);
        const { number } = line[0]!;
        return (
          <div
            key={number}
            data-row={number}
            class={line.some((row) => row.number === markedRow) ? "marked" : undefined}
          >
            {spans.length ? spans.map(({ text, style }) => (style ? <span style={style}>{text}</span> : text)) : <br />}
          </div>
        );
      })}
    </>
  );
}

export const lineElements = (box: HTMLElement): HTMLElement[] => [...box.querySelectorAll<HTMLElement>("[data-row]")];

export function elementOfRow(box: HTMLElement, row: number): HTMLElement | undefined {
  return lineElements(box)
    .filter((line) => Number(line.dataset.row) <= row)
    .at(-1);
}
