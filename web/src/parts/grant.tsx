// What a job asked for beside what it got, and why a run waits.
import { link } from "../address";
import { counted, fromNow, moment, price, RESOURCES, size } from "../format";
import { useSession } from "../hooks";
import type { HolderView, JobView, Why } from "../types";
import { Sentence, Table } from "./basics";

export function Grant({ job, withUse }: { job: JobView; withUse?: boolean }) {
  const first = job.devices[0];
  const usedTitle = job.finished_at ? "Used (mean; peak memory)" : "Used now";
  return (
    <>
      <Table
        rows={RESOURCES.filter(({ key }) => key !== "gpus" || job.requested.gpus !== 0 || job.granted.gpus)}
        columns={[
          { title: "Resource", cell: (each) => each.label },
          {
            title: "Requested",
            kind: "number",
            cell: ({ key, text }) =>
              job.requested[key] === null ? <span class="dim">left out</span> : text(job.requested[key]),
          },
          { title: "Granted", kind: "number", cell: ({ key, text }) => text(job.granted[key]) },
          !!withUse && { title: usedTitle, kind: "number", cell: ({ key, text }) => text(job.used[key]) },
        ]}
      />
      <ul class="notes">
        {job.node && (
          <li>
            On {job.node.startsWith("a new ") ? job.node : <a href={link("gpus", { node: job.node })}>{job.node}</a>}
            {first &&
              `: ${first.shared ? `${size(first.memory_bytes)} of ` : ""}${job.devices.length} × ${first.name} (${job.devices.map((each) => each.index).join(",")})`}
            {job.guaranteed && ", in a guaranteed cell"}
            {job.price !== null && `, at ${price(job.price)} an hour`}
          </li>
        )}
        {job.folder && <li>Its folder is {job.folder}</li>}
        {job.saved_at && (
          <li>
            Its last save has {size(job.saved_bytes)}, as of {moment(job.saved_at)}
          </li>
        )}
        {[...job.grant_reasons, ...job.notices].map((text) => (
          <li>
            <Sentence text={text} />
          </li>
        ))}
      </ul>
    </>
  );
}

function Holder({ holder: { user, project, granted, runs, names, first_end } }: { holder: HolderView }) {
  const { me } = useSession();
  // A name alone means the viewer's own run, if they have had one of that name.
  const linkTo = (name: string) =>
    user === me.name
      ? link(`runs/${project}/${name}`)
      : link("runs", { project, user, status: "unfinished", search: name });
  const amounts = [
    granted.gpus && counted(granted.gpus, "GPU"),
    granted.cpus && counted(granted.cpus, "core"),
    granted.memory_bytes && size(granted.memory_bytes),
  ];
  return (
    <div>
      {user} in {project}: {amounts.filter(Boolean).join(", ")} for{" "}
      {names.map((name, at) => (
        <>
          {at > 0 && ", "}
          <a href={linkTo(name)}>{name}</a>
        </>
      ))}
      {names.length === 0 ? counted(runs, "run") : runs > names.length && ` and ${runs - names.length} more`}
      <span class="dim">{first_end ? ` (the first ends ${fromNow(first_end)})` : " (no time limit)"}</span>
    </div>
  );
}

function startOf(why: Why): string | null {
  if (why.estimated_start)
    return `${fromNow(why.estimated_start)} (by ${moment(why.estimated_start)}), unless other runs come ahead of it`;
  return why.position !== null && why.reasons[0]?.kind !== "launch"
    ? "unknown: it cannot be worked out from the time limits of the runs ahead"
    : null;
}

export function Waiting({ why }: { why: Why }) {
  const start = startOf(why);
  return (
    <dl class="facts">
      <dt>Because</dt>
      <dd>
        {why.reasons.map((reason) => (
          <div>
            <Sentence text={reason.message} />
          </div>
        ))}
      </dd>
      {why.position !== null && (
        <>
          <dt>In the queue</dt>
          <dd>
            number {why.position} of {why.queue_length}
            {why.guaranteed && " for its project's cells"}
          </dd>
        </>
      )}
      {start && (
        <>
          <dt>Estimated start</dt>
          <dd>{start}</dd>
        </>
      )}
      {why.holders.length > 0 && (
        <>
          <dt>Held by</dt>
          <dd>
            {why.holders.map((holder) => (
              <Holder holder={holder} />
            ))}
          </dd>
        </>
      )}
      {why.changes.length > 0 && (
        <>
          <dt>Would start with</dt>
          <dd>
            {why.changes.map((each) => (
              <div>{each}</div>
            ))}
          </dd>
        </>
      )}
    </dl>
  );
}
