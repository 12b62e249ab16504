import { useState } from "preact/hooks";
import { link } from "../address";
import { call } from "../api";
import { UNKNOWN } from "../format";
import { useAction, useLive, useSession } from "../hooks";
import { Card, Confirmed, Field, Form, Loaded, Notice, Page, Table } from "../parts/basics";
import type { Lockout, NewToken, TruncatedRunList, UserView } from "../types";
import { RoleField } from "./projects";
import { ShownOnce } from "./tokens";

function runsText({ count, first }: TruncatedRunList): string {
  const names = first.map(({ name, project }) => `${name} (in ${project})`).join(", ") || "nothing";
  return count > first.length ? `${names} and ${count - first.length} more` : names;
}

export function UsersPage() {
  const { me, projects } = useSession();
  const users = useLive<UserView[]>("users", { every: 10_000 });
  const action = useAction(users.reload);
  const [made, setMade] = useState<NewToken>();
  const add = async ({ unix_user, ...fields }: Record<string, string>) =>
    setMade(await call<NewToken>("users", { body: { ...fields, unix_user: unix_user || null } }));
  const [news, setNews] = useState<string>();
  const disable = async (name: string) => {
    const { ended, running } = await call<Lockout>(`users/${name}/disable`, { method: "POST" });
    setNews(`${name} is locked out. Ended: ${runsText(ended)}. Still running: ${runsText(running)}.`);
  };
  const enable = async (name: string) => {
    await call(`users/${name}/enable`, { method: "POST" });
    setNews(`The tokens of ${name} are accepted again.`);
  };
  const actions = ({ name, disabled }: UserView) =>
    name !== me.name && (
      <>
        {disabled ? (
          <button disabled={action.busy} onClick={() => action.run(() => enable(name))}>
            Enable
          </button>
        ) : (
          <Confirmed
            question={`Lock ${name} out, and end their sessions, schedules and waiting runs?`}
            action={action}
            act={() => disable(name)}
          >
            Disable
          </Confirmed>
        )}{" "}
        <Confirmed question={`Remove ${name}?`} action={action} act={() => call(`users/${name}`, { method: "DELETE" })}>
          Remove
        </Confirmed>
      </>
    );
  return (
    <Page title="Users">
      <Loaded from={users}>
        {(all) => (
          <>
            <Card title="New user">
              <Form action={action} submit={add} button="Add">
                <Field label="Name">
                  <input name="name" required />
                </Field>
                <Field label="Project">
                  <select name="project">
                    {projects.map((name) => (
                      <option>{name}</option>
                    ))}
                  </select>
                </Field>
                <RoleField />
                <Field label="Unix account">
                  <input name="unix_user" placeholder="one of their own" />
                </Field>
              </Form>
              <Notice tone="bad" text={action.error} />
              <ShownOnce token={made} />
            </Card>
            <Card>
              <Notice tone="info" text={news} />
              <Table
                rows={all}
                keyOf={(user) => user.name}
                columns={[
                  {
                    title: "User",
                    cell: (user) => (
                      <>
                        <a href={link("usage", { user: user.name, by: "run" })}>{user.name}</a>
                        {user.admin && <span class="dim"> administrator</span>}
                        {user.disabled && <span class="dim"> disabled</span>}
                      </>
                    ),
                  },
                  {
                    title: "Projects",
                    kind: "wide",
                    cell: (user) =>
                      user.projects.map(({ project, role }) => `${project} (${role.replace("_", "-")})`).join(", "),
                  },
                  { title: "Unix account", kind: "spare", cell: (user) => user.unix_user ?? UNKNOWN },
                  { title: "Action", kind: "number", cell: actions },
                ]}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
