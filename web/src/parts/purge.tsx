import { call, withQuery } from "../api";
import type { Action } from "../hooks";
import type { RunView } from "../types";
import { Confirmed } from "./basics";

// The server takes a run's elements a page at a time.
async function purge(run: RunView) {
  const path = withQuery(`runs/${run.id}/purge`, { project: run.project });
  for (let after: number | null = 0; after !== null;) {
    const page: { next: number | null } = await call(path, { body: { after } });
    after = page.next;
  }
}

export function Purge({ run, action }: { run: RunView; action: Action }) {
  const whose = run.elements ? `${run.name} and the runs that it made` : run.name;
  const question = `Delete the logs, uploads, outputs and working folders of ${whose}?`;
  return (
    <Confirmed question={question} action={action} act={() => purge(run)}>
      Purge
    </Confirmed>
  );
}
