// What a job asked for beside what it got, and why a run waits.
import { link } from "../address";
import { amount, counted, moment, price, RESOURCES, size } from "../format";
import type { JobView, Why } from "../types";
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

export function Waiting({ why }: { why: Why }) {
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
          </dd>
        </>
      )}
      {why.estimated_start && (
        <>
          <dt>Starts by</dt>
          <dd>{moment(why.estimated_start)}</dd>
        </>
      )}
      {why.holders.length > 0 && (
        <>
          <dt>Held by</dt>
          <dd>
            {why.holders.slice(0, 5).map(({ user, project, granted, runs }) => (
              <div>
                {user} in {project}: {granted.gpus ? counted(granted.gpus, "GPU") : `${amount(granted.cpus)} cores`} for{" "}
                {counted(runs, "run")}
              </div>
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
