// A whole, and the parts that add up to it.
import { amount, size } from "../format";
import type { Capacity, NodeOverview } from "../types";
import { percent, type Column } from "./basics";

export type Part = Exclude<keyof Capacity, "total" | "granted" | "overlap">;

export const PARTS: Record<Part, { label: string; meaning: string }> = {
  used: { label: "granted and used", meaning: "What jobs were measured to use of their grants." },
  unused: { label: "granted but unused", meaning: "What jobs hold, and were measured not to use." },
  unmeasured: {
    label: "granted, not measured",
    meaning: "What jobs hold that have no recent sample, as while they start.",
  },
  held: { label: "held for guarantees", meaning: "Kept for projects' cells. Preemptible runs may borrow it." },
  stranded: {
    label: "stranded",
    meaning: "Not granted, but of no use for want of cores, memory or the rest of a GPU.",
  },
  unhealthy: { label: "unhealthy", meaning: "Faulty, drained, silent, or taken by a process outside inspan." },
  free: { label: "free", meaning: "Not granted. The first run in the queue may be holding some of it." },
};

export const CORES_AND_MEMORY: Column<NodeOverview>[] = [
  {
    title: "Cores granted",
    kind: "number spare",
    cell: (node) => `${amount(node.granted.cpus)} of ${amount(node.total.cpus)}`,
  },
  {
    title: "Memory granted",
    kind: "number spare",
    cell: (node) => `${size(node.granted.memory_bytes)} of ${size(node.total.memory_bytes)}`,
  },
];

export function CapacityBar({
  capacity,
  noun,
  linkTo,
}: {
  capacity: Capacity;
  noun: string;
  linkTo: (part: Part) => string;
}) {
  const parts = (Object.keys(PARTS) as Part[]).filter((part) => capacity[part] > 0);
  return (
    <>
      <div class="stack" aria-hidden="true">
        {parts.map((part) => (
          <span key={part} class={`swatch ${part}`} style={{ flexGrow: capacity[part] / capacity.total }} />
        ))}
      </div>
      <ul class="parts">
        {parts.map((part) => (
          <li key={part}>
            <a href={linkTo(part)} title={PARTS[part].meaning}>
              <span class={`swatch ${part}`} />
              <b>
                {percent(capacity[part], capacity.total)} {PARTS[part].label}
              </b>
              <span>
                {amount(capacity[part])} of {amount(capacity.total)} {noun}
              </span>
            </a>
          </li>
        ))}
      </ul>
      {capacity.overlap > capacity.total / 1000 && (
        <p class="dim">
          These count {amount(capacity.overlap)} {noun} twice, since a share counts as the larger of its memory and its
          time.
        </p>
      )}
    </>
  );
}
