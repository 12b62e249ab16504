// How a service or a dev environment is reached, and a service's traffic and replicas.
import { link } from "../address";
import { amount, counted, span, UNKNOWN } from "../format";
import { hasRole, useSession } from "../hooks";
import type { EnvironmentView, RunView, ServiceView } from "../types";
import { Badge, Card, Empty, Stat, Table } from "./basics";

const EDITORS: Record<string, string> = { vscode: "VS Code", cursor: "Cursor", windsurf: "Windsurf", zed: "Zed" };

const latency = (milliseconds: number | null): string =>
  milliseconds === null
    ? UNKNOWN
    : milliseconds < 1000
      ? `${+milliseconds.toPrecision(2)}ms`
      : `${amount(milliseconds / 1000)}s`;

export function Traffic({ service: { traffic, ready, wanted, version } }: { service: ServiceView }) {
  return (
    <div class="stats">
      <Stat label="Ready replicas" value={`${ready} of ${wanted}`}>
        {`version ${version}`}
      </Stat>
      <Stat label="Requests a second" value={amount(traffic.requests_per_second)}>
        {`${counted(traffic.requests, "request")} in the last ${span(traffic.span_ms)}; ${traffic.failures} failed`}
      </Stat>
      <Stat label="Median time to first byte" value={latency(traffic.median_latency_ms)}>
        {`p99 ${latency(traffic.p99_latency_ms)}`}
      </Stat>
      <Stat label="In flight" value={String(traffic.in_flight)}>
        {`${traffic.waiting} more waiting for a replica`}
      </Stat>
    </div>
  );
}

export function Replicas({ run, service }: { run: RunView; service: ServiceView }) {
  const hasGroups = service.replicas.some((each) => each.group !== "0");
  return (
    <Card title="Replicas" aside={<a href={link("runs", { project: run.project, of: run.id })}>Earlier ones too</a>}>
      {service.replicas.length === 0 ? (
        <Empty title="None is running">The next request starts one, and waits for it.</Empty>
      ) : (
        <Table
          rows={service.replicas}
          keyOf={(each) => each.name}
          columns={[
            {
              title: "Replica",
              cell: (each) => (
                <a href={link(`runs/${run.project}/${run.id}${each.name.slice(run.name.length)}`)}>{each.name}</a>
              ),
            },
            { title: "State", cell: (each) => <Badge status={each.state} /> },
            { title: "Version", cell: (each) => `${each.version}${hasGroups ? `, in ${each.group}` : ""}` },
            { title: "Node", kind: "spare", cell: (each) => each.node ?? UNKNOWN },
            { title: "GPUs", kind: "number spare", cell: (each) => amount(each.gpus) },
            { title: "In flight", kind: "number", cell: (each) => each.in_flight },
            {
              title: "Reason",
              kind: "spare",
              cell: (each) => (
                <span class="clip said" title={each.reason ?? ""}>
                  {each.reason}
                </span>
              ),
            },
          ]}
        />
      )}
    </Card>
  );
}

export function Addresses({ run, service }: { run: RunView; service: ServiceView }) {
  const { me } = useSession();
  const mayOpen = !service.auth || hasRole(me, run.project, "member");
  const open = mayOpen && service.own_url && (
    <a href={service.own_url} target="_blank" rel="noopener noreferrer">
      Open in a new tab
    </a>
  );
  return (
    <Card title="Address" aside={open}>
      <pre class="command said">{service.url}</pre>
      {service.model && (
        <>
          <p>
            OpenAI clients get the model <code>{service.model}</code> at
          </p>
          <pre class="command said">{service.model_url}</pre>
        </>
      )}
      <p class="dim">
        {service.auth ? `For members of ${run.project}, with their token.` : "For anyone who can reach the server."}
      </p>
    </Card>
  );
}

export function WayIn({ run, environment }: { run: RunView; environment: EnvironmentView }) {
  const { me } = useSession();
  const open = run.user === me.name && environment.link && (
    <a href={environment.link}>Open in {EDITORS[environment.ide ?? ""]}</a>
  );
  const patience = environment.inactivity_duration_ms;
  return (
    <Card title="Log in" aside={open}>
      <pre class="command said">{`inspan attach ${run.name} --project ${run.project}\n${environment.ssh}`}</pre>
      <p class="dim said">
        Only {run.user} can, once the first line has been run on their machine.
        {environment.folder && ` It works in ${environment.folder}.`}
        {patience && ` It stops when nobody has been connected for ${span(patience)}.`}
      </p>
    </Card>
  );
}
