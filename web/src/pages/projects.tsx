import { link } from "../address";
import { call, withQuery } from "../api";
import { RESOURCES, UNKNOWN } from "../format";
import { hasRole, useAction, useLive, useSession } from "../hooks";
import { Card, Empty, Field, Form, Loaded, Notice, Page, Ratio, Table } from "../parts/basics";
import type { Overview, ProjectUsage, ProjectView, Usage } from "../types";
import { total } from "./gpus";

export function RoleField() {
  return (
    <Field label="Role">
      <select name="role">
        <option value="member">member</option>
        <option value="manager">manager</option>
        <option value="read_only">read-only</option>
      </select>
    </Field>
  );
}

function Members({ project, reload }: { project: ProjectView; reload: () => void }) {
  const { me } = useSession();
  const action = useAction(reload);
  const manages = hasRole(me, project.name, "manager");
  const path = (user = "") => withQuery(`members/${encodeURIComponent(user)}`, { project: project.name });
  const remove = (user: string) =>
    confirm(`Take ${user} out of ${project.name}?`) && action.run(() => call(path(user), { method: "DELETE" }));
  return (
    <>
      <div class="chips">
        {project.members.length === 0 && "none"}
        {project.members.map(({ user, role }) => (
          <span>
            {user}
            {role !== "member" && ` (${role.replace("_", "-")})`}
            {manages && (
              <button aria-label={`Remove ${user}`} onClick={() => remove(user)}>
                ×
              </button>
            )}
          </span>
        ))}
      </div>
      {manages && (
        <details>
          <summary>Add a member, or change a role</summary>
          <Form
            action={action}
            button="Set"
            submit={({ user, role }) => call(path(user), { method: "PUT", body: { role } })}
          >
            <Field label="User">
              <input name="user" required />
            </Field>
            <RoleField />
          </Form>
        </details>
      )}
      <Notice tone="bad" text={action.error} />
    </>
  );
}

function Now({ usage, overview }: { usage: ProjectUsage; overview?: Overview | null }) {
  // Each job's GPU time counts only up to its grant, so that its burst does not hide another job's unused time.
  const tenants = overview?.nodes
    .flatMap((node) => node.gpus.flatMap((gpu) => gpu.tenants))
    .filter((each) => each.project === usage.name);
  const used = { ...usage.used, gpus: tenants && total(tenants, "unmeasured") === 0 ? total(tenants, "used") : null };
  const jobs = link("runs", { project: usage.name, status: "running" });
  return (
    <Table
      rows={RESOURCES}
      columns={[
        { title: "Now", cell: (each) => each.label },
        {
          title: "Guaranteed",
          kind: "number",
          cell: ({ key, text }) => (usage.guaranteed[key] ? text(usage.guaranteed[key]) : UNKNOWN),
        },
        { title: "Waiting", kind: "number spare", cell: ({ key, text }) => text(usage.waiting[key]) },
        { title: "Requested", kind: "number spare", cell: ({ key, text }) => text(usage.requested[key]) },
        { title: "Granted", kind: "number", cell: ({ key, text }) => text(usage.granted[key]) },
        {
          title: "Used, of what is granted",
          kind: "long",
          cell: ({ key, noun, text }) => (
            <Ratio part={used[key]} whole={usage.granted[key]} what={noun} text={text} href={jobs} />
          ),
        },
      ]}
    />
  );
}

export function ProjectsPage() {
  const projects = useLive<ProjectView[]>("projects", { every: 5000 });
  const usage = useLive<Usage>("usage", { every: 3000 });
  const overview = useLive<Overview>("overview", { every: 3000 });
  return (
    <Page title="Projects">
      <Loaded from={projects}>
        {(all) =>
          all.length === 0 ? (
            <Card>
              <Empty title="You are in no project">A project's manager can add you.</Empty>
            </Card>
          ) : (
            all.map((project) => {
              const now = usage.data?.projects.find((each) => each.name === project.name);
              const links = (
                <span class="links">
                  <a href={link("runs", { project: project.name })}>Runs</a>
                  <a href={link("usage", { project: project.name, by: "user" })}>Usage</a>
                </span>
              );
              return (
                <Card key={project.name} title={project.name} aside={links}>
                  {project.shortfall.map((text) => (
                    <Notice tone="warn" text={`Its guarantee is short by ${text}`} />
                  ))}
                  <div class="columns">
                    <div>{now && <Now usage={now} overview={overview.data} />}</div>
                    <dl class="facts">
                      <dt>Guarantees</dt>
                      <dd>{project.guarantees || "none"}</dd>
                      <dt>Limits</dt>
                      <dd class="said">{project.limits || "none"}</dd>
                      <dt>Members</dt>
                      <dd>
                        <Members project={project} reload={projects.reload} />
                      </dd>
                    </dl>
                  </div>
                </Card>
              );
            })
          )
        }
      </Loaded>
    </Page>
  );
}
