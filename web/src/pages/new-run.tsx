import { useEffect, useMemo, useState } from "preact/hooks";
import type { Document } from "yaml";
import { link, runLink, type Address } from "../address";
import { call, withQuery } from "../api";
import { useDraft } from "../draft";
import { counted, price, sum } from "../format";
import { hasRole, useAction, useLive, useSession } from "../hooks";
import { Card, Field, Loaded, Notice, Page } from "../parts/basics";
import { ProjectChoice } from "../parts/filters";
import { Grant, Waiting } from "../parts/grant";
import { isEditable, readTask, uploadsOf, valueOf, withValue, type TaskField } from "../task";
import type { Plan, RunView, UserView } from "../types";

const GPU: TaskField = {
  label: "GPUs",
  path: ["resources", "gpu"],
  placeholder: "none",
  hint: "1, H100:8, or 0.25 for a share",
};
const NODES: TaskField = { label: "Nodes", path: ["nodes"], placeholder: "1" };
const PREEMPTIBLE: TaskField = { label: "Preemptible", path: ["preemptible"] };
const FIELDS: TaskField[] = [
  { label: "Name", path: ["name"], placeholder: "made up" },
  { label: "Image", path: ["image"], placeholder: "none: runs on the host" },
  { label: "Commands", path: ["commands"], lines: true, hint: "One a line; \\ continues it" },
  GPU,
  NODES,
  { label: "Cores", path: ["resources", "cpu"], placeholder: "default", hint: "4, or 4.. to allow bursts" },
  { label: "Memory", path: ["resources", "memory"], placeholder: "default", hint: "16GB, or 16GB.." },
  { label: "Longest run", path: ["max_duration"], placeholder: "no limit", hint: "1h30m" },
];

function Input({
  field,
  value,
  onValue,
}: {
  field: TaskField;
  value: string | null;
  onValue: (value: string) => void;
}) {
  // Spaces and empty lines are not kept in the YAML, and must not vanish under the cursor.
  const [typed, setTyped] = useState<string>();
  const shared = {
    name: field.path.at(-1),
    value: typed ?? value ?? "",
    disabled: value === null,
    placeholder: value === null ? "see the YAML" : field.placeholder,
    spellcheck: false,
    onBlur: () => setTyped(undefined),
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => {
      setTyped(currentTarget.value);
      onValue(currentTarget.value);
    },
  };
  return (
    <Field label={field.label} hint={field.hint}>
      {field.lines ? <textarea rows={3} {...shared} /> : <input {...shared} />}
    </Field>
  );
}

function PlanView({ plan }: { plan: Plan }) {
  const job = plan.jobs[0];
  const cost = plan.hourly_price ?? sum(plan.jobs.map((each) => each.price));
  const rents = plan.rents
    .map(({ count, offer }) => `${count} × ${offer.instance.name} at ${offer.backend}`)
    .join(", ");
  return (
    <>
      <p class="verdict">
        <b>{plan.waits_for ? "It would wait" : "It would start now"}</b>
        <span>{cost === null ? "no price" : `${plan.may_rent && !rents ? "from " : ""}${price(cost)} an hour`}</span>
      </p>
      <Notice tone="warn" text={plan.may_rent ? (rents ? `It rents ${rents}` : "It may rent a machine") : null} />
      <Notice
        tone="warn"
        text={
          plan.evicts.length
            ? `It evicts ${plan.evicts.map((run) => run.name ?? `a run of ${run.project}`).join(", ")}`
            : null
        }
      />
      {plan.notices.map((text) => (
        <Notice tone="warn" text={text} />
      ))}
      {plan.why && <Waiting why={plan.why} />}
      <h3>
        {plan.jobs.length > 1 ? `The first of ${counted(plan.jobs.length, "job")}` : "Its job"},{" "}
        {plan.image ? `in ${plan.image}` : "on the host"}
      </h3>
      {job && <Grant job={job} />}
    </>
  );
}

export function NewRunButton() {
  const { me, project } = useSession();
  return hasRole(me, project, "member") ? (
    <a class="button primary" href={link("new", { project })}>
      New run
    </a>
  ) : null;
}

const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

const EXAMPLE = "type: task\ncommands:\n  - echo hello from $(hostname)\n";

// The page cannot upload, so a task can have `files` or `repos` only as an earlier run of the user's had them.
function uploadObstacle(task: Document, me: UserView, earlier?: RunView, earlierText?: string): string | null {
  const uploads = uploadsOf(task);
  if (!uploads) return null;
  if (!earlier || uploads !== uploadsOf(readTask(earlierText ?? "")))
    return "This page cannot upload `files` or `repos`; submit the task with `inspan apply`";
  return me.admin || earlier.user === me.name
    ? null
    : `The uploads of ${earlier.name} are ${earlier.user}'s; send your own with \`inspan apply\``;
}

function NewRunForm({ query, earlier, original }: { query: Address["query"]; earlier?: RunView; original: string }) {
  const { me, project } = useSession();
  const draftName = ({ like, gpu, nodes }: Address["query"]) => [me.name, like, gpu, nodes].join(" ");
  const draft = useDraft(draftName(query), original);
  const { text } = draft;
  const action = useAction();
  useEffect(action.forgetError, [text, project]);
  const task = useMemo(() => readTask(text), [text]);
  const key = useMemo(randomKey, [text, project]);
  const plan = useLive<Plan>(withQuery("plans", { project }), { body: text, delay: 250, every: 5000, keep: true });
  // Nothing is rented unless the plan that is in view is of this very text, and says so.
  const rents = plan.isCurrent && plan.data?.may_rent;
  const active = plan.data?.active_run;
  const obstacle =
    uploadObstacle(task, me, earlier, original) ??
    (active && `A run named ${active} is still active; choose another name`);
  const submit = async () => {
    const run = await call<RunView>(withQuery("runs", { project, ask: !rents, files_of: query.like }), {
      body: text,
      key,
    });
    location.assign(runLink(run.project, run.id));
    draft.discard();
  };
  const set = (field: TaskField) => (value: string) => draft.edit(withValue(text, field, value));
  // It is not a <form>, which Enter in any field would submit.
  return (
    <>
      <Notice
        tone="info"
        text={
          query.like &&
          "The values of its variables, and the folder and environment that it was started from, were not kept"
        }
      />
      <div class="thirds">
        <Card
          title="Task"
          aside={
            draft.isEdited && (
              <button class="plain" onClick={draft.discard}>
                Discard the draft
              </button>
            )
          }
        >
          <div class="fields">
            <ProjectChoice onChange={() => query.like && draft.copyTo(draftName({ ...query, like: undefined }))} />
            {FIELDS.map((field) => (
              <Input field={field} value={valueOf(task, field)} onValue={set(field)} />
            ))}
            <label class="check">
              <input
                type="checkbox"
                disabled={!isEditable(task)}
                checked={valueOf(task, PREEMPTIBLE) === "true"}
                onChange={(event) => set(PREEMPTIBLE)(event.currentTarget.checked ? "true" : "")}
              />
              Preemptible: may borrow, and may be evicted
            </label>
          </div>
        </Card>
        <Card title="YAML">
          <textarea
            class="yaml"
            name="yaml"
            aria-label="The task as YAML"
            spellcheck={false}
            value={text}
            onInput={(event) => draft.edit(event.currentTarget.value)}
          />
        </Card>
        <Card title="Plan">
          <Loaded from={plan}>
            {(data) =>
              obstacle ? (
                <>
                  <p class="verdict">
                    <b>It cannot be submitted</b>
                  </p>
                  <Notice tone="bad" text={obstacle} />
                </>
              ) : (
                <PlanView plan={data} />
              )
            }
          </Loaded>
          <Notice tone="bad" text={action.error} />
          {hasRole(me, project, "member") && (
            <button
              class="primary"
              disabled={action.busy || !plan.isCurrent || !plan.data || !!obstacle}
              onClick={() => action.run(submit)}
            >
              {rents ? "Rent and run" : "Run"}
            </button>
          )}
        </Card>
      </div>
    </>
  );
}

function RunAgainForm({ query }: Pick<Address, "query">) {
  const { project } = useSession();
  const ofRun = (part: string) => withQuery(`runs/${Number(query.like)}${part}`, { project });
  const earlier = useLive<RunView>(ofRun(""), { every: 0 });
  const original = useLive<string>(ofRun("/task"), { every: 0 });
  return (
    <Loaded from={earlier}>
      {(run) => <Loaded from={original}>{(text) => <NewRunForm query={query} earlier={run} original={text} />}</Loaded>}
    </Loaded>
  );
}

export function NewRunPage({ query }: Address) {
  const example = withValue(withValue(EXAMPLE, GPU, query.gpu ?? ""), NODES, query.nodes ?? "");
  return (
    <Page title="New run">
      {query.like ? <RunAgainForm query={query} /> : <NewRunForm query={query} original={example} />}
    </Page>
  );
}
