import { call, withQuery } from "../api";
import { ago } from "../format";
import { hasRole, useAction, useLive, useSession } from "../hooks";
import { Card, Confirmed, Empty, Field, Form, Loaded, Notice, Page, Table } from "../parts/basics";
import { ProjectChoice } from "../parts/filters";
import type { SecretView } from "../types";

export function SecretsPage() {
  const { me, project } = useSession();
  const secrets = useLive<SecretView[]>(withQuery("secrets", { project }), { every: 10_000 });
  const action = useAction(secrets.reload);
  const manages = hasRole(me, project, "manager");
  const path = (name = "") => withQuery(`secrets/${encodeURIComponent(name)}`, { project });
  return (
    <Page title="Secrets">
      <div class="controls">
        <ProjectChoice />
      </div>
      {manages && (
        <Card title="Set a secret">
          <Form
            action={action}
            button="Set"
            submit={({ name, value }) => call(path(name), { method: "PUT", body: { value } })}
          >
            <Field label="Name">
              <input name="name" placeholder="HF_TOKEN" required />
            </Field>
            <Field label="Value">
              <input name="value" type="password" autocomplete="off" required />
            </Field>
          </Form>
          <p class="dim">Logs show a value of 6 characters or more as ***.</p>
          <Notice tone="bad" text={action.error} />
        </Card>
      )}
      <Card>
        <Loaded from={secrets}>
          {(all) =>
            all.length === 0 ? (
              <Empty title={`Project ${project} has no secrets`}>
                A task reads one as <code>{"${{ secrets.NAME }}"}</code> in its <code>env</code>. Its value is never
                shown.
              </Empty>
            ) : (
              <Table
                rows={all}
                columns={[
                  { title: "Name", kind: "wide", cell: (secret) => secret.name },
                  { title: "Set", cell: (secret) => ago(secret.updated_at) },
                  manages && {
                    title: "Action",
                    kind: "number",
                    cell: ({ name }) => (
                      <Confirmed
                        question={`Delete ${name}?`}
                        action={action}
                        act={() => call(path(name), { method: "DELETE" })}
                      >
                        Delete
                      </Confirmed>
                    ),
                  },
                ]}
              />
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
