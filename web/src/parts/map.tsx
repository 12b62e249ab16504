// Racks, nodes and GPUs. A tenant is as wide as its grant, and is filled as high as it uses that.
import { link, runLink } from "../address";
import { amount, counted, size } from "../format";
import type { GpuOverview, NodeOverview, TenantOverview } from "../types";
import { Badge } from "./basics";

const MOST_IN_DETAIL = 96; // nodes
const COLOURS = 6;

type Colours = Map<string, string>;

const filled = (tenant: TenantOverview): number => Math.min(1, (tenant.busy_percent ?? 0) / 100 / tenant.part);

function describe(gpu: GpuOverview, tenant: TenantOverview): string {
  const time = tenant.busy_percent === null ? "not measured" : `uses ${amount(tenant.busy_percent / 100)}`;
  return [
    `${tenant.run ?? "A run"} of ${tenant.user}, in ${tenant.project}`,
    `GPU ${gpu.index}: granted ${amount(tenant.part)} of it, ${time}`,
    `Memory: uses ${size(tenant.used_bytes)} of ${size(tenant.memory_bytes)}`,
    ...(tenant.low_sm ? ["It is busy but hardly working: nearly all SMs are idle"] : []),
  ].join("\n");
}

function GpuTile({ gpu, colours }: { gpu: GpuOverview; colours: Colours }) {
  return (
    <div
      class={gpu.out_of_service ? "gpu bad" : "gpu"}
      title={`GPU ${gpu.index}: ${gpu.out_of_service ?? "not granted"}`}
    >
      {gpu.tenants.map((tenant) => (
        <a
          class={`tenant ${colours.get(tenant.project)} ${tenant.busy_percent === null ? "unmeasured" : ""}`}
          href={tenant.run_id === null ? undefined : runLink(tenant.project, tenant.run_id)}
          title={describe(gpu, tenant)}
          tabIndex={-1}
          style={{ width: `${100 * tenant.part}%` }}
        >
          <span class={tenant.low_sm ? "low-sm" : undefined} style={{ height: `${100 * filled(tenant)}%` }} />
        </a>
      ))}
    </div>
  );
}

const isOut = (node: NodeOverview): boolean => node.status !== "running" && node.status !== "idle";

function NodeTile({ node, colours }: { node: NodeOverview; colours: Colours }) {
  const models = [...new Set(node.gpus.map((gpu) => gpu.name))].join(", ");
  return (
    <div class={isOut(node) ? "node out" : "node"}>
      <div class="label">
        <a href={link("gpus", { node: node.name })}>{node.name}</a>
        {isOut(node) ? (
          <Badge status={node.status} />
        ) : (
          <span class="dim">{models ? `${node.gpus.length} × ${models}` : "no GPUs"}</span>
        )}
      </div>
      {node.gpus.length > 0 ? (
        <div class={node.gpus.length > 4 ? "gpus" : "gpus few"} aria-hidden="true">
          {node.gpus.map((gpu) => (
            <GpuTile gpu={gpu} colours={colours} />
          ))}
        </div>
      ) : (
        <div class="plain">
          {amount(node.granted.cpus)} of {amount(node.total.cpus)} cores granted
        </div>
      )}
    </div>
  );
}

// One element for each GPU, so that a thousand nodes are drawn at once.
function SmallNode({ node, colours }: { node: NodeOverview; colours: Colours }) {
  const { granted, used, total } = node.capacity;
  const text = `${node.name}, ${node.status}: ${amount(granted)} of ${counted(total, "GPU")} granted, ${amount(used)} used`;
  return (
    <a
      class={isOut(node) ? "small out" : "small"}
      href={link("gpus", { node: node.name })}
      title={text}
      aria-label={text}
    >
      {node.gpus.map(({ tenants, out_of_service }) => {
        if (tenants.some((each) => each.low_sm)) return <i class="low-sm" />;
        if (!tenants[0]) return <i class={out_of_service ? "bad" : undefined} />;
        const sumOf = (part: (tenant: TenantOverview) => number) =>
          100 * tenants.reduce((all, each) => all + part(each), 0);
        const style = `--granted:${sumOf((each) => each.part)}%;--used:${sumOf((each) => each.part * filled(each))}%`;
        return <i class={colours.get(tenants[0].project)} style={style} />;
      })}
    </a>
  );
}

export function ClusterMap({ nodes }: { nodes: NodeOverview[] }) {
  const racks = new Map<string, NodeOverview[]>();
  const projects = new Set<string>();
  for (const node of nodes) {
    const name = node.rack ? `Rack ${node.rack}` : `Fleet ${node.fleet}`;
    (racks.get(name) ?? racks.set(name, []).get(name))?.push(node);
    for (const gpu of node.gpus) for (const tenant of gpu.tenants) projects.add(tenant.project);
  }
  const colours: Colours = new Map([...projects].sort().map((project, at) => [project, `hue${at % COLOURS}`]));
  const Tile = nodes.length > MOST_IN_DETAIL ? SmallNode : NodeTile;
  const order = new Intl.Collator("en", { numeric: true });
  return (
    <>
      <div class={Tile === SmallNode ? "map dense" : "map"}>
        {[...racks.keys()]
          .sort((a, b) => order.compare(b[0]!, a[0]!) || order.compare(a, b))
          .map((name) => (
            <div class="rack" key={name}>
              <h3>{name}</h3>
              <div>
                {racks
                  .get(name)
                  ?.sort((a, b) => order.compare(a.name, b.name))
                  .map((node) => (
                    <Tile key={node.name} node={node} colours={colours} />
                  ))}
              </div>
            </div>
          ))}
      </div>
      <div class="key">
        <span>
          <i class="swatch used grey" /> used
        </span>
        {nodes.some((node) => node.gpus.some((gpu) => gpu.tenants.some((each) => each.low_sm))) && (
          <span>
            <i class="swatch low-sm grey" /> busy but hardly working
          </span>
        )}
        <span>
          <i class="swatch unused grey" /> granted
        </span>
        <span>
          <i class="swatch free" /> not granted
        </span>
        <span>
          <i class="swatch unhealthy" /> out of service
        </span>
        <span class="gap" />
        {[...colours].map(([project, colour]) => (
          <a href={link("gpus", { project })}>
            <i class={`swatch used ${colour}`} /> {project}
          </a>
        ))}
      </div>
    </>
  );
}
