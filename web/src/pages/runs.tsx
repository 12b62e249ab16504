import { change, link, linkWith, runLink, type Address } from "../address";
import { withQuery } from "../api";
import { ago, amount, isFinal, moment, size, sum, UNKNOWN } from "../format";
import { hasRole, useLive, useSession } from "../hooks";
import { Badge, Card, Choice, Empty, Loaded, Page, Table } from "../parts/basics";
import { Chips, ProjectChoice, TextFilter } from "../parts/filters";
import type { Amounts, RunView, Status } from "../types";
import { NewRunButton } from "./new-run";

const PAGE = 100;
const STATUSES: (string | [string, string])[] = [
  ["", "any"],
  "unfinished",
  "pending",
  "running",
  "done",
  "failed",
  "terminated",
];

function usedOfGranted(run: RunView, key: keyof Amounts, text: (value: number | null) => string): string {
  const granted = sum(run.jobs.map((job) => job.granted[key]));
  return granted ? `${text(sum(run.jobs.map((job) => job.used[key])))} of ${text(granted)}` : UNKNOWN;
}

export const elementsLink = (run: RunView, status?: Status): string =>
  link("runs", { project: run.project, of: run.id, status });

export function RunsTable({ runs }: { runs: RunView[] }) {
  const note = (run: RunView) =>
    run.warning ?? run.reason ?? (isFinal(run.status) ? run.advice[0] : null) ?? run.command;
  return (
    <Table
      rows={runs}
      keyOf={(run) => run.id}
      columns={[
        { title: "Run", cell: (run) => <a href={runLink(run.project, run.id)}>{run.name}</a> },
        { title: "Status", cell: (run) => <Badge status={run.status} /> },
        { title: "User", kind: "spare", cell: (run) => run.user },
        { title: "GPUs used", kind: "number", cell: (run) => usedOfGranted(run, "gpus", amount) },
        { title: "Cores used", kind: "number spare", cell: (run) => usedOfGranted(run, "cpus", amount) },
        { title: "Memory used", kind: "number spare", cell: (run) => usedOfGranted(run, "memory_bytes", size) },
        {
          title: "Submitted",
          kind: "number spare",
          cell: (run) => <span title={moment(run.submitted_at)}>{ago(run.submitted_at)}</span>,
        },
        {
          title: "Reason or command",
          kind: "spare",
          cell: (run) => (
            <span class="clip said" title={note(run)}>
              {run.elements?.failed ? <a href={elementsLink(run, "failed")}>{note(run)}</a> : note(run)}
            </span>
          ),
        },
      ]}
    />
  );
}

export function RunsPage({ query }: Address) {
  const { me, project } = useSession();
  const { status = "", search, user, of, before } = query;
  const unfinished = status === "unfinished";
  const runs = useLive<RunView[]>(
    withQuery("runs", {
      project,
      all: !unfinished,
      status: unfinished ? null : status,
      search,
      user,
      of,
      before,
      limit: PAGE,
    }),
    { keep: true },
  );
  return (
    <Page title="Runs" aside={<NewRunButton />}>
      <div class="controls">
        <ProjectChoice />
        <Choice
          label="Status"
          value={status}
          options={STATUSES}
          onPick={(picked) => change({ status: picked, before: null })}
        />
        <Choice
          label="Whose"
          value={user ?? ""}
          options={[["", "everyone's"], [me.name, "mine"], ...(user && user !== me.name ? [user] : [])]}
          onPick={(picked) => change({ user: picked, before: null })}
        />
        <TextFilter label="Search" name="search" value={search} placeholder="name, user or command" />
        <Chips filters={{ of }} />
      </div>
      <Card>
        <Loaded from={runs}>
          {(all) =>
            all.length > 0 ? (
              <>
                <RunsTable runs={all} />
                <p class="sum">
                  {before && <a href={linkWith({ before: null })}>Newest</a>}
                  {all.length === PAGE && <a href={linkWith({ before: all.at(-1)?.id })}>Older</a>}
                </p>
              </>
            ) : status || search || user || of || before ? (
              <Empty title="No run matches">
                <a href={link("runs", { project })}>Show them all</a>
              </Empty>
            ) : (
              <Empty title={`Project ${project} has had no runs`}>
                {hasRole(me, project, "member") && (
                  <>
                    <a href={link("new", { project })}>Start one here</a>, or with{" "}
                    <code>inspan run --gpu 1 -- nvidia-smi</code>
                  </>
                )}
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
