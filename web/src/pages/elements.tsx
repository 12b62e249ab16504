// The runs that an array, a schedule or a service has made, with the failures first.
import { withQuery } from "../api";
import { amount } from "../format";
import { useLive } from "../hooks";
import { Card, Empty, Loaded } from "../parts/basics";
import type { ChildCounts, RunView } from "../types";
import { elementsLink, RunsTable } from "./runs";

const MOST_LISTED = 20;

export function Elements({ run, counts }: { run: RunView; counts: ChildCounts }) {
  const query = { project: run.project, of: run.id, all: true, limit: MOST_LISTED };
  const latest = useLive<RunView[]>(withQuery("runs", query));
  const failures = useLive<RunView[]>(counts.failed ? withQuery("runs", { ...query, status: "failed" }) : null);
  const failed = failures.data ?? [];
  const links = (
    <span class="links">
      {(["failed", "terminated", "done"] as const).map(
        (status) =>
          counts[status] > 0 && <a href={elementsLink(run, status)}>{`${amount(counts[status])} ${status}`}</a>,
      )}
      <a href={elementsLink(run)}>All</a>
    </span>
  );
  const kind = run.service ? "replicas" : "elements";
  return (
    <Card title={counts.failed ? `Failed and latest ${kind}` : `Latest ${kind}`} aside={links}>
      <Loaded from={{ ...latest, error: latest.error ?? failures.error }}>
        {(all) =>
          all.length ? (
            <RunsTable runs={[...failed, ...all.filter(({ id }) => !failed.some((each) => each.id === id))]} />
          ) : (
            <Empty title="None is due yet" />
          )
        }
      </Loaded>
    </Card>
  );
}
