// The story of a run that has had several attempts, and how much of their time was useful.
import { linkWith } from "../address";
import { counted, moment, span, UNKNOWN } from "../format";
import type { AttemptView, RunView } from "../types";
import { Badge, Card, Sentence, Table } from "./basics";

// All the time of the attempt that is running counts as useful, so that is also its length.
function lengthOf({ started_at, finished_at, useful_ms }: AttemptView): string {
  if (!started_at) return UNKNOWN;
  return span(finished_at ? Date.parse(finished_at) - Date.parse(started_at) : useful_ms);
}

function usefulTime(run: RunView): string {
  if (!run.running_ms || run.useful_ms === null) return "";
  return `Useful time: ${span(run.useful_ms)} of ${span(run.running_ms)} running`;
}

export function Story({ run }: { run: RunView }) {
  const earlier = run.attempts[0]!.attempt - 1;
  return (
    <Card title="Its story" aside={<span>{usefulTime(run)}</span>}>
      <Table
        rows={run.attempts}
        columns={[
          {
            title: "Attempt",
            cell: (each) => <a href={linkWith({ job: null, attempt: each.attempt })}>{each.attempt}</a>,
          },
          { title: "Nodes", kind: "number", cell: (each) => each.nodes },
          { title: "Started", kind: "spare", cell: (each) => (each.started_at ? moment(each.started_at) : UNKNOWN) },
          { title: "Ran", kind: "number", cell: lengthOf },
          { title: "Useful", kind: "number", cell: (each) => (each.started_at ? span(each.useful_ms) : UNKNOWN) },
          {
            title: "Outcome",
            kind: "wide",
            cell: (each) => (
              <>
                {each.reason ? (
                  <Sentence text={each.reason} />
                ) : (
                  <Badge status={each.finished_at ? "done" : run.status} />
                )}
                {each.started_with && <div class="dim">Started with {each.started_with}</div>}
              </>
            ),
          },
        ]}
      />
      {earlier > 0 && <p class="dim">{counted(earlier, "attempt")} came before these.</p>}
    </Card>
  );
}
