import { useEffect, useMemo, useState } from "preact/hooks";
import { link, runLink, type Address } from "../address";
import { call, send, withQuery } from "../api";
import { counted, price, sum } from "../format";
import { hasRole, useAction, useLive, useSession } from "../hooks";
import { Card, Field, Loaded, Notice, Page } from "../parts/basics";
import { ProjectChoice } from "../parts/filters";
import { Grant, Waiting } from "../parts/grant";
import { isEditable, readTask, valueOf, withValue, type TaskField } from "../task";
import type { Plan, RunView } from "../types";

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
      <Notice
        tone="bad"
        text={plan.active_run && `a run named ${plan.active_run} is still active; choose another name`}
      />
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

export function NewRunPage({ query }: Address) {
  const { project } = useSession();
  const [text, setText] = useState(() =>
    withValue(
      withValue("type: task\ncommands:\n  - echo hello from $(hostname)\n", GPU, query.gpu ?? ""),
      NODES,
      query.nodes ?? "",
    ),
  );
  const action = useAction();
  useEffect(() => {
    if (query.like)
      action.run(async () =>
        setText(await (await send(withQuery(`runs/${Number(query.like)}/task`, { project }))).text()),
      );
  }, [query.like]);
  const task = useMemo(() => readTask(text), [text]);
  const key = useMemo(randomKey, [text, project]);
  const plan = useLive<Plan>(withQuery("plans", { project }), { body: text, delay: 250, every: 5000, keep: true });
  // Nothing is rented unless the plan that is in view is of this very text, and says so.
  const rents = plan.isCurrent && plan.data?.may_rent;
  const submit = async () => {
    const run = await call<RunView>(withQuery("runs", { project, ask: !rents, files_of: query.like }), {
      body: text,
      key,
    });
    location.assign(runLink(run.project, run.id));
  };
  const set = (field: TaskField) => (value: string) => setText(withValue(text, field, value));
  return (
    <Page title="New run">
      <Notice
        tone="info"
        text={
          query.like &&
          "The values of its variables, and the folder and environment that it was started from, were not kept"
        }
      />
      <form
        class="thirds"
        onSubmit={(event) => {
          event.preventDefault();
          action.run(submit);
        }}
      >
        <Card title="Task">
          <div class="fields">
            <ProjectChoice />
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
            onInput={(event) => setText(event.currentTarget.value)}
          />
        </Card>
        <Card title="Plan">
          <Loaded from={plan}>{(data) => <PlanView plan={data} />}</Loaded>
          <Notice tone="bad" text={action.error} />
          <button class="primary" disabled={action.busy || !plan.isCurrent || !plan.data}>
            {rents ? "Rent and run" : "Run"}
          </button>
        </Card>
      </form>
    </Page>
  );
}
