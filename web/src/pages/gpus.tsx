// The jobs, or the nodes, behind a figure of the overview.
import { change, link, runLink, type Address } from "../address";
import { amount, counted, fraction, size, sum, UNKNOWN, watts } from "../format";
import { useLive } from "../hooks";
import { Badge, Card, Choice, Empty, Loaded, Page, Table } from "../parts/basics";
import { CORES_AND_MEMORY, PARTS, type Part } from "../parts/capacity";
import { Devices } from "../parts/devices";
import { Chips } from "../parts/filters";
import type { NodeOverview, Overview, TenantOverview } from "../types";

const MOST_ROWS = 500;

// A job's GPUs on one node.
interface Holding {
  node: string;
  indices: number[];
  tenants: TenantOverview[];
  first: TenantOverview;
}

function partOf(tenant: TenantOverview, part: string): number {
  const busy = (tenant.busy_percent ?? 0) / 100;
  const used = Math.min(tenant.part, busy);
  if (part === "granted") return tenant.part;
  if (tenant.busy_percent === null) return part === "unmeasured" ? tenant.part : 0;
  if (part === "busy") return busy;
  if (part === "burst") return busy - used;
  return part === "used" ? used : part === "unused" ? tenant.part - used : 0;
}

export const total = (tenants: TenantOverview[], part: string): number =>
  tenants.reduce((all, each) => all + partOf(each, part), 0);

export function holdingsOn(node: NodeOverview, project?: string): Holding[] {
  const holdings = new Map<string, Holding>();
  for (const gpu of node.gpus) {
    for (const tenant of gpu.tenants.filter((each) => each.project === (project ?? each.project))) {
      const key = `${tenant.run_id} ${tenant.project} ${tenant.user}`;
      const holding = holdings.get(key) ?? { node: node.name, indices: [], tenants: [], first: tenant };
      holding.indices.push(gpu.index);
      holding.tenants.push(tenant);
      holdings.set(key, holding);
    }
  }
  return [...holdings.values()];
}

function Jobs({ nodes, part, project }: { nodes: NodeOverview[]; part: string; project?: string }) {
  const rows = nodes.flatMap((node) => holdingsOn(node, project)).filter((row) => total(row.tenants, part) > 0);
  rows.sort((a, b) => total(b.tenants, part) - total(a.tenants, part));
  if (rows.length === 0) return <Empty title="No job has such GPUs just now" />;
  const measured = (row: Holding, own: string) =>
    total(row.tenants, "unmeasured") > 0 ? UNKNOWN : amount(total(row.tenants, own));
  const sumOf = (row: Holding, key: "sm_percent" | "power_watts") => sum(row.tenants.map((each) => each[key]));
  const tenants = rows.flatMap((row) => row.tenants);
  const burst = total(tenants, "burst");
  const given = (key: "sm_percent" | "power_watts") => rows.some((row) => sumOf(row, key) !== null);
  return (
    <>
      <Table
        rows={rows.slice(0, MOST_ROWS)}
        columns={[
          {
            title: "Run",
            cell: ({ first }) =>
              first.run_id === null ? (
                <span class="dim">of another project</span>
              ) : (
                <a href={runLink(first.project, first.run_id)}>{first.run}</a>
              ),
          },
          { title: "Project", kind: "spare", cell: (row) => row.first.project },
          { title: "User", kind: "spare", cell: (row) => row.first.user },
          { title: "Node and GPUs", cell: (row) => `${row.node}: ${row.indices.join(", ")}` },
          { title: "GPUs granted", kind: "number", cell: (row) => amount(total(row.tenants, "granted")) },
          { title: "Used", kind: "number", cell: (row) => measured(row, "busy") },
          burst > 0 && { title: "Of which burst", kind: "number spare", cell: (row) => measured(row, "burst") },
          { title: "Unused", kind: "number", cell: (row) => measured(row, "unused") },
          given("sm_percent") && {
            title: "SMs active, in GPUs",
            kind: "number",
            cell: (row) => amount(fraction(sumOf(row, "sm_percent"))),
          },
          given("power_watts") && {
            title: "Power",
            kind: "number spare",
            cell: (row) => watts(sumOf(row, "power_watts")),
          },
          {
            title: "GPU memory used",
            kind: "number spare",
            cell: ({ tenants }) =>
              `${size(sum(tenants.map((each) => each.used_bytes)))} of ${size(sum(tenants.map((each) => each.memory_bytes)))}`,
          },
        ]}
      />
      <p class="sum">
        {counted(rows.length, "job")}, with {counted(total(tenants, part), "GPU")} {part} in all
        {burst > 0 && `, and a burst of ${counted(burst, "GPU")} beyond the grants`}
      </p>
    </>
  );
}

function Nodes({ nodes, part }: { nodes: NodeOverview[]; part: Part }) {
  const rows = nodes.filter((node) => node.capacity[part] > 0);
  if (rows.length === 0) return <Empty title="No node has such GPUs just now" />;
  const causes = (node: NodeOverview) =>
    node.gpus.flatMap((gpu) => (gpu.out_of_service ? `GPU ${gpu.index}: ${gpu.out_of_service}` : [])).join("; ");
  return (
    <>
      <Table
        rows={rows.slice(0, MOST_ROWS)}
        columns={[
          { title: "Node", cell: (node) => <a href={link("gpus", { node: node.name })}>{node.name}</a> },
          { title: "Status", cell: (node) => <Badge status={node.status} /> },
          {
            title: `GPUs ${part}`,
            kind: "number",
            cell: (node) => `${amount(node.capacity[part])} of ${node.capacity.total}`,
          },
          ...CORES_AND_MEMORY,
          part === "unhealthy" && {
            title: "Cause",
            kind: "wide",
            cell: (node) => causes(node) || `the node is ${node.status}`,
          },
        ]}
      />
      <p class="sum">
        {counted(rows.length, "node")}, with {counted(sum(rows.map((node) => node.capacity[part])) ?? 0, "GPU")} {part}{" "}
        in all
      </p>
    </>
  );
}

export function GpusPage({ query }: Address) {
  const overview = useLive<Overview>("overview");
  const part = Object.hasOwn(PARTS, query.part ?? "") ? (query.part as Part) : "granted";
  const options = Object.entries(PARTS).map(([name, { label }]): [string, string] => [name, label]);
  const chosen = overview.data?.nodes.find((node) => node.name === query.node);
  return (
    <Page title={query.node ? `GPUs of ${query.node}` : "GPUs"}>
      <div class="controls">
        <Choice
          label="Show"
          value={part}
          options={["granted", ...options]}
          onPick={(picked) => change({ part: picked })}
        />
        <Chips filters={{ node: query.node, project: query.project }} />
      </div>
      <Card>
        {part !== "granted" && <p class="dim">{PARTS[part].meaning}</p>}
        <Loaded from={overview}>
          {(view) => {
            const nodes = view.nodes.filter((node) => node.name === (query.node ?? node.name));
            const isOfJobs = part === "granted" || part === "used" || part === "unused" || part === "unmeasured";
            return isOfJobs ? (
              <Jobs nodes={nodes} part={part} project={query.project} />
            ) : (
              <Nodes nodes={nodes} part={part} />
            );
          }}
        </Loaded>
      </Card>
      {chosen && chosen.gpus.length > 0 && <Devices key={chosen.name} node={chosen} reload={overview.reload} />}
    </Page>
  );
}
