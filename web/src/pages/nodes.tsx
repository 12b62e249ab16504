import { link, type Address } from "../address";
import { call } from "../api";
import { counted, money, price, size, span, sum, UNKNOWN } from "../format";
import { useAction, useLive, useSession, type Action } from "../hooks";
import { Badge, Card, Empty, Loaded, Notice, Page, Ratio, Table } from "../parts/basics";
import { CORES_AND_MEMORY } from "../parts/capacity";
import { ResetButton, ResetNotice, useClusterState } from "../parts/devices";
import { TextFilter } from "../parts/filters";
import { Suspension } from "../parts/suspension";
import type { CloudFleetView, NodeOverview, NodeView, Overview } from "../types";
import { NoNodes } from "./overview";

const MOST_ROWS = 200; // of one fleet

function termsOf(renting: CloudFleetView | undefined, nodes: NodeOverview[]): string {
  const cost = renting?.hourly_cost ?? sum(nodes.map((node) => node.price ?? 0));
  const bill = cost ? `, ${money(cost)} an hour` : "";
  if (!renting) return `${counted(nodes.length, "node")} of your own${bill}`;
  const idle = renting.idle_duration_ms === null ? "" : `, given back after ${span(renting.idle_duration_ms)} idle`;
  return `${counted(renting.machines, "machine")} rented, ${renting.deleted ? "being deleted" : `of ${renting.min}..${renting.max ?? ""}`}${idle}${bill}`;
}

// Those that are under way come first, and those that went well last.
function latestResets(nodes: NodeView[]): NodeView[] {
  return ["running", "failed", "done"].flatMap((status) => nodes.filter((node) => node.reset?.status === status));
}

function Disks({ disks }: { disks: NodeView["disks"] }) {
  if (!disks.length) return <>{UNKNOWN}</>;
  return (
    <>
      {disks.map((disk) => (
        <div key={disk.path} title={disk.path}>
          {size(disk.free_bytes)}{" "}
          <span class="dim">
            of {size(disk.total_bytes)}
            {disks.length > 1 && `, ${disk.uses.join(" and ")}`}
          </span>
        </div>
      ))}
    </>
  );
}

// An agent that does not say its version is older than any that does.
function agentOf(node: NodeView | undefined): string {
  return node ? (node.agent_version ?? "older") : UNKNOWN;
}

function NodesTable({ nodes, described, action }: { nodes: NodeOverview[]; described: NodeView[]; action: Action }) {
  const { me } = useSession();
  const details = new Map(described.map((node) => [node.name, node]));
  const jobsOn = (node: NodeOverview) => link("gpus", { node: node.name });
  const actions = (node: NodeOverview) => {
    const verb = node.status === "draining" ? "Resume" : "Drain";
    return (
      <>
        <button
          disabled={action.busy}
          onClick={() => action.run(() => call(`nodes/${node.name}/${verb.toLowerCase()}`, { method: "POST" }))}
        >
          {verb}
        </button>{" "}
        <ResetButton node={node.name} action={action} />
      </>
    );
  };
  return (
    <Table
      rows={nodes.slice(0, MOST_ROWS)}
      keyOf={(node) => node.name}
      columns={[
        { title: "Node", cell: (node) => <a href={jobsOn(node)}>{node.name}</a> },
        {
          title: "Status",
          cell: (node) => (
            <>
              <Badge status={node.status} />{" "}
              {node.idle_duration_ms ? <span class="dim">{span(node.idle_duration_ms)}</span> : null}
              {details.get(node.name)?.faults.map((fault) => (
                <div key={fault.cause} class="dim">
                  {fault.containers_only ? `No container jobs: ${fault.cause}` : fault.cause}
                </div>
              ))}
            </>
          ),
        },
        { title: "Rack", kind: "spare", cell: (node) => node.rack ?? UNKNOWN },
        {
          title: "Model",
          kind: "spare",
          cell: ({ gpus }) => (gpus[0] ? `${gpus[0].name}, ${size(gpus[0].memory_bytes)}` : UNKNOWN),
        },
        {
          title: "GPUs granted",
          kind: "long",
          cell: (node) => <Ratio part={node.granted.gpus} whole={node.total.gpus} what="GPUs" href={jobsOn(node)} />,
        },
        ...CORES_AND_MEMORY,
        { title: "Free disk", kind: "spare", cell: (node) => <Disks disks={details.get(node.name)?.disks ?? []} /> },
        { title: "Agent", kind: "spare", cell: (node) => agentOf(details.get(node.name)) },
        { title: "An hour", kind: "number", cell: (node) => (node.price === null ? UNKNOWN : price(node.price)) },
        me.admin && { title: "Action", kind: "buttons", cell: actions },
      ]}
    />
  );
}

export function NodesPage({ query }: Address) {
  const overview = useLive<Overview>("overview", { every: 3000 });
  const state = useClusterState();
  const action = useAction(() => {
    overview.reload();
    state.reload();
  });
  const { fleets = [], nodes: described = [] } = state.data ?? {};
  const matches = (node: NodeOverview) =>
    [node.name, node.rack, node.status, node.gpus[0]?.name]
      .join(" ")
      .toLowerCase()
      .includes(query.search?.toLowerCase() ?? "");
  const card = (view: Overview, name: string) => {
    const nodes = view.nodes.filter((node) => node.fleet === name);
    const shown = nodes.filter(matches);
    const warnings = described.flatMap((node) =>
      node.fleet === name ? node.warnings.map((text) => `${node.name}: ${text}`) : [],
    );
    return (
      <Card
        key={name}
        title={name}
        aside={
          <span class="dim">
            {termsOf(
              fleets.find((fleet) => fleet.name === name),
              nodes,
            )}
          </span>
        }
      >
        <Suspension fleet={fleets.find((fleet) => fleet.name === name)} action={action} />
        {warnings.slice(0, 5).map((text) => (
          <Notice tone="warn" text={text} />
        ))}
        {latestResets(described.filter((node) => node.fleet === name))
          .slice(0, 5)
          .map((node) => (
            <ResetNotice node={node} />
          ))}
        {view.launches
          .filter((launch) => launch.fleet === name)
          .map((launch) => (
            <Notice tone="info" text={`${launch.node} is ${launch.status}: ${launch.message}`} />
          ))}
        {shown.length ? (
          <NodesTable nodes={shown} described={described} action={action} />
        ) : (
          <Empty title={nodes.length ? "No node matches" : "It has no nodes just now"} />
        )}
        {shown.length > MOST_ROWS && <p class="sum">and {shown.length - MOST_ROWS} more, which a search finds</p>}
      </Card>
    );
  };
  return (
    <Page title="Nodes and fleets">
      <div class="controls">
        <TextFilter label="Search" name="search" value={query.search} placeholder="name, rack, status or model" />
      </div>
      <Notice tone="bad" text={action.error} />
      <Loaded from={overview}>
        {(view) => {
          const names = [
            ...new Set([...view.nodes.map((node) => node.fleet), ...fleets.map((fleet) => fleet.name)]),
          ].sort();
          return names.length ? (
            names.map((name) => card(view, name))
          ) : (
            <Card>
              <NoNodes />
            </Card>
          );
        }}
      </Loaded>
    </Page>
  );
}
