import { link, runLink } from "../address";
import { withQuery } from "../api";
import { amount, between, counted, money, price, span, UNKNOWN } from "../format";
import { hasRole, useElapsed, useLive, useSession } from "../hooks";
import { Card, Empty, Loaded, Notice, Page, percent, Sentence, Stat } from "../parts/basics";
import { CapacityBar } from "../parts/capacity";
import { ClusterMap } from "../parts/map";
import type { LargestRun, NodeOverview, Overview } from "../types";
import { holdingsOn, total as totalOf } from "./gpus";
import { NewRunButton } from "./new-run";

const MOST_LISTED = 8;

function Largest() {
  const { me, project } = useSession();
  const largest = useLive<LargestRun[]>(project ? withQuery("largest", { project }) : null, { every: 5000 });
  const [first, ...others] = largest.data ?? [];
  const text = (run: LargestRun) => `${run.nodes * run.gpus_on_each} × ${run.gpu}`;
  const form = link("new", {
    project,
    gpu: first && `${first.gpu}:${first.gpus_on_each}`,
    nodes: first && first.nodes > 1 ? first.nodes : null,
  });
  return (
    <Stat
      label="Largest job that could start now"
      value={first ? text(first) : largest.data ? "No whole GPU" : UNKNOWN}
      href={hasRole(me, project, "member") ? form : undefined}
    >
      {first && (first.nodes > 1 ? `on ${first.nodes} nodes, or ${first.on_one_node} on one` : "on one node")}
      {others.length > 0 && `; or ${others.map(text).join(", ")}`}
      {project ? `${first ? "; " : ""}in project ${project}` : "you are in no project"}
    </Stat>
  );
}

function Stats({ view }: { view: Overview }) {
  const { granted, used, unmeasured, total } = view.capacity;
  const measured = granted - unmeasured;
  const lowSm = totalOf(
    view.nodes.flatMap((node) => node.gpus.flatMap((gpu) => gpu.tenants.filter((each) => each.low_sm))),
    "used",
  );
  const jobs = link("gpus", { part: "granted" });
  return (
    <div class="stats">
      <Stat label="Granted" value={total ? percent(granted, total) : UNKNOWN} href={jobs}>
        {total ? `${+granted.toFixed(2)} of ${counted(total, "GPU")}` : "no node has a GPU"}
      </Stat>
      <Stat label="Used of what is granted" value={measured > 0 ? percent(used, measured) : UNKNOWN} href={jobs}>
        {measured > 0
          ? `${+used.toFixed(2)} of ${counted(measured, unmeasured > 0 ? "measured GPU" : "GPU")}`
          : "nothing to measure"}
        {lowSm > 0 && `; ${amount(lowSm)} of that is busy but hardly working`}
      </Stat>
      <Stat label="Hourly bill" value={view.hourly_cost ? money(view.hourly_cost) : UNKNOWN} href={link("nodes")}>
        {view.hourly_cost ? `${money(view.hourly_rent)} of it for rented machines` : "no node has a price"}
      </Stat>
      <Largest />
    </div>
  );
}

function HardlyWorking({ view }: { view: Overview }) {
  const jobs = view.nodes.flatMap((node) => holdingsOn(node)).filter((job) => job.tenants.some((each) => each.low_sm));
  if (jobs.length === 0) return null;
  return (
    <Card title="Busy but hardly working" aside={<span class="dim">{counted(jobs.length, "job")}</span>}>
      <ul class="list">
        {jobs.slice(0, MOST_LISTED).map(({ first, node, indices, tenants }) => (
          <li>
            <div>
              {first.run_id === null ? <b>A run</b> : <a href={runLink(first.project, first.run_id)}>{first.run}</a>}
              <a href={link("gpus", { node })}>
                {node}: {indices.filter((_, at) => tenants[at]?.low_sm).join(", ")}
              </a>
            </div>
            <small>
              {first.user} in {first.project} · nearly all SMs were idle in the last minute
            </small>
          </li>
        ))}
      </ul>
      {jobs.length > MOST_LISTED && (
        <p>
          <a href={link("usage", { by: "waste", hours: 1 })}>and {jobs.length - MOST_LISTED} more</a>
        </p>
      )}
    </Card>
  );
}

function Queue({ view }: { view: Overview }) {
  const more = view.pending_count - Math.min(view.pending.length, MOST_LISTED);
  return (
    <Card title="Queue" aside={view.pending_count > 0 && <span class="dim">{counted(view.pending_count, "run")}</span>}>
      {view.pending.length === 0 && <Empty title="Nothing waits" />}
      <ol class="list">
        {view.pending.slice(0, MOST_LISTED).map((run) => (
          <li>
            <div>
              {run.run_id === null ? <b>{run.name}</b> : <a href={runLink(run.project, run.run_id)}>{run.name}</a>}
              <span class="dim">{between(run.queued_at, null)}</span>
            </div>
            <small>
              {run.user} in {run.project} · {run.resources || "no resources named"}
            </small>
            <small>
              <Sentence text={run.reason} />
            </small>
          </li>
        ))}
      </ol>
      {more > 0 && (
        <p>
          <a href={link("runs", { status: "pending" })}>and {more} more</a>
        </p>
      )}
    </Card>
  );
}

function IdleNodes({ view }: { view: Overview }) {
  const elapsed = useElapsed(view);
  const left = (node: NodeOverview) => (node.leaves_after_ms ?? Infinity) - (node.idle_duration_ms ?? 0);
  const idle = view.nodes
    .filter((node) => node.status === "idle" && node.idle_duration_ms)
    .sort((a, b) => left(a) - left(b) || 0);
  return (
    <Card title="Idle and booting nodes">
      {idle.length + view.launches.length === 0 && (
        <Empty title={view.nodes.length ? "No node is idle" : "There are no nodes"} />
      )}
      <ul class="list">
        {view.launches.slice(0, MOST_LISTED).map((launch) => (
          <li key={launch.id}>
            <div>
              <b>{launch.node}</b>
              <span class="dim">{launch.status}</span>
            </div>
            <small>
              {launch.instance_type} at {launch.backend}
              {launch.price !== null && `, ${price(launch.price)} an hour`} · {launch.message}
            </small>
          </li>
        ))}
        {idle.slice(0, MOST_LISTED).map((node) => (
          <li key={node.name}>
            <div>
              <a href={link("gpus", { node: node.name })}>{node.name}</a>
              {node.leaves_after_ms !== null && (
                <span class="countdown">given back in {span(left(node) - elapsed)}</span>
              )}
            </div>
            <small>
              idle for {span((node.idle_duration_ms ?? 0) + elapsed)}
              {node.price !== null && `, at ${price(node.price)} an hour`}
            </small>
          </li>
        ))}
      </ul>
      {idle.length > MOST_LISTED && (
        <p>
          <a href={link("nodes")}>and {idle.length - MOST_LISTED} more</a>
        </p>
      )}
    </Card>
  );
}

export function NoNodes() {
  return (
    <Empty title="No node has joined yet">
      An administrator gets a token with <code>inspan node token</code>, and starts <code>inspan agent</code> with it on
      each machine.
    </Empty>
  );
}

export function OverviewPage() {
  const overview = useLive<Overview>("overview");
  return (
    <Page title="Overview" aside={<NewRunButton />}>
      <Loaded from={overview}>
        {(view) => (
          <>
            {view.warnings.map((text) => (
              <Notice tone="warn" text={text} />
            ))}
            <Stats view={view} />
            <div class="columns">
              <div>
                {view.capacity.total > 0 && (
                  <Card title="Where the GPUs are">
                    <CapacityBar capacity={view.capacity} noun="GPUs" linkTo={(part) => link("gpus", { part })} />
                  </Card>
                )}
                <Card title="Map" aside={<span class="dim">{counted(view.nodes.length, "node")}</span>}>
                  {view.nodes.length ? <ClusterMap nodes={view.nodes} /> : <NoNodes />}
                </Card>
              </div>
              <div>
                <HardlyWorking view={view} />
                <Queue view={view} />
                <IdleNodes view={view} />
              </div>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
