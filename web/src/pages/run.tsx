import { change, link, linkWith, runLink, type Address } from "../address";
import { call, withQuery } from "../api";
import { amount, between, fraction, isFinal, moment, size, sum, UNKNOWN, watts } from "../format";
import { hasRole, useAction, useLive, useSession } from "../hooks";
import { Addresses, Replicas, Traffic, WayIn } from "../parts/access";
import { Badge, Card, Choice, Confirmed, Empty, Loaded, Notice, Page, Sentence, Table } from "../parts/basics";
import { Chart, type Line } from "../parts/chart";
import { Grant, Waiting } from "../parts/grant";
import { Log } from "../log/log";
import { Purge } from "../parts/purge";
import { Story } from "../parts/story";
import type { Event, GpuSampleView, JobMetrics, JobView, RunMetrics, RunView, SampleView, Why } from "../types";
import { Elements } from "./elements";

// The owner of the runs that stand for Kubernetes pods, which only Kubernetes can start.
const POD_USER = "k8s:pod";

// What a finished run has is asked for once more, and then no longer.
function useOfRun<Answer>(run: RunView, part: string, query = {}) {
  return useLive<Answer>(withQuery(`runs/${run.id}/${part}`, { project: run.project, ...query }), {
    every: isFinal(run.status) ? 0 : 2000,
  });
}

function WhyItWaits({ run }: { run: RunView }) {
  return (
    <Card title="Why it waits">
      <Loaded from={useOfRun<Why>(run, "why")}>{(why) => <Waiting why={why} />}</Loaded>
    </Card>
  );
}

type Point = Pick<SampleView, "time" | "span_ms" | "cpu_percent" | "memory_bytes" | "gpus">;

// With an empty sample wherever there is a gap, so that no line is drawn across it.
function withGaps(samples: Point[]): Point[] {
  return samples.flatMap((sample, at) => {
    const began = Date.parse(sample.time) - sample.span_ms;
    const hasGap = at > 0 && began - Date.parse(samples[at - 1]!.time) > Math.max(3000, sample.span_ms);
    return hasGap
      ? [{ time: new Date(began).toISOString(), span_ms: 0, cpu_percent: null, memory_bytes: null, gpus: [] }, sample]
      : [sample];
  });
}

function Charts({ job }: { job: JobMetrics }) {
  const samples = withGaps(job.samples);
  if (samples.length < 2) return <Empty title="Too few samples to draw" />;
  const times = samples.map((sample) => Date.parse(sample.time) / 1000);
  const ofGpus = (sample: Point, key: keyof GpuSampleView) =>
    sample.gpus.length ? sum(sample.gpus.map((gpu) => gpu[key])) : null;
  const chart = (
    title: string,
    text: typeof amount,
    granted: number | null,
    used: (sample: Point) => number | null,
  ) => (
    <Chart
      title={title}
      times={times}
      text={text}
      lines={[
        { label: "used", look: "used", values: samples.map(used) },
        { label: "granted", look: "granted", values: samples.map(() => granted) },
      ]}
    />
  );
  const ever = (key: keyof GpuSampleView, least = 0) => samples.some((sample) => (ofGpus(sample, key) ?? -1) >= least);
  const inGpus = (label: string, look: Line["look"], key: keyof GpuSampleView): Line => ({
    label,
    look,
    values: samples.map((sample) => fraction(ofGpus(sample, key))),
  });
  return (
    <div class="charts">
      {job.devices.length > 0 &&
        chart("GPUs", amount, job.granted.gpus, (sample) => fraction(ofGpus(sample, "utilization_percent")))}
      {job.devices.length > 0 &&
        chart("GPU memory", size, sum(job.devices.map((each) => each.memory_bytes)), (sample) =>
          ofGpus(sample, "memory_bytes"),
        )}
      {ever("sm_percent") && (
        <Chart
          title="GPU activity, in whole GPUs"
          times={times}
          text={amount}
          lines={[
            inGpus("busy", "granted", "utilization_percent"),
            inGpus("SMs", "used", "sm_percent"),
            inGpus("tensor", "second", "tensor_percent"),
            inGpus("bandwidth", "third", "memory_bandwidth_percent"),
          ]}
        />
      )}
      {ever("power_watts") && (
        <Chart
          title="GPU power"
          times={times}
          text={watts}
          lines={[{ label: "drawn", look: "used", values: samples.map((sample) => ofGpus(sample, "power_watts")) }]}
        />
      )}
      {ever("throttled_percent", 0.1) && (
        <Chart
          title="GPUs throttled"
          times={times}
          text={amount}
          lines={[inGpus("throttled", "second", "throttled_percent")]}
        />
      )}
      {chart("Cores", amount, job.granted.cpus, (sample) => fraction(sample.cpu_percent))}
      {chart("Memory", size, job.granted.memory_bytes, (sample) => sample.memory_bytes)}
    </div>
  );
}

function UseAgainstGrant({ run, job, attempt }: { run: RunView; job: number; attempt: number }) {
  const metrics = useOfRun<RunMetrics>(run, "metrics", { job, attempt, points: 300 });
  return (
    <Card title="Use against grant">
      <Loaded from={metrics}>{({ jobs }) => jobs[0] && <Charts job={jobs[0]} />}</Loaded>
    </Card>
  );
}

function Attempts({ run }: { run: RunView }) {
  return (
    <Card title="Attempts">
      <Loaded from={useOfRun<JobView[]>(run, "attempts")}>
        {(attempts) => (
          <Table
            rows={attempts.slice(-100)}
            columns={[
              {
                title: "Attempt",
                cell: (each) => (
                  <a href={linkWith({ job: each.job, attempt: each.attempts })}>
                    {each.attempts}
                    {attempts.some((other) => other.job > 0) && `, job ${each.job}`}
                  </a>
                ),
              },
              { title: "Node", cell: (each) => each.node },
              {
                title: "Status",
                cell: (each) => (
                  <span title={each.reason ?? ""}>
                    <Badge status={each.status} />
                  </span>
                ),
              },
              {
                title: "Ran",
                kind: "number",
                cell: (each) => (each.started_at ? between(each.started_at, each.finished_at) : UNKNOWN),
              },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Events({ run }: { run: RunView }) {
  const events = useLive<Event[]>(withQuery("events", { project: run.project, run: run.id }), {
    every: isFinal(run.status) ? 0 : 2000,
  });
  return (
    <Card title="Events">
      <Loaded from={events}>
        {(all) => (
          <ol class="list">
            {all.map((event) => (
              <li key={event.id}>
                <span class="said">
                  <Sentence text={event.message} />
                  {event.actor && ` (by ${event.actor})`}
                </span>
                <small>
                  {moment(event.time)} · {event.kind}
                </small>
              </li>
            ))}
          </ol>
        )}
      </Loaded>
    </Card>
  );
}

function Facts({ run }: { run: RunView }) {
  const facts = {
    Owner: `${run.user} in ${run.project}`,
    Resources: run.resources + (run.preemptible ? ", preemptible" : ""),
    Spares: run.spares.join(", "),
    Image: run.image,
    Submitted: moment(run.submitted_at),
    Finished: run.finished_at && moment(run.finished_at),
    "Exit code": run.exit_code?.toString(),
  };
  return (
    <Card title="About">
      <dl class="facts">
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </>
            ),
        )}
      </dl>
      {run.command && <pre class="command said">{run.command}</pre>}
    </Card>
  );
}

// The attempt and the job that the address asks for. By default they are the latest attempt, and the job that was the
// first to fail in it. An earlier attempt may have had another number of jobs.
function selectionOf(run: RunView, query: Address["query"]) {
  const latest = run.jobs[0]!.attempts;
  const attempt = Math.min(Number(query.attempt) || latest, latest);
  const earlier = attempt < latest ? run.attempts.find((each) => each.attempt === attempt) : undefined;
  const jobs = Array.from({ length: earlier?.nodes ?? run.jobs.length }, (_, job) => job);
  const failed = attempt < latest ? (earlier?.failed_job ?? null) : run.failed_job;
  return { latest, attempt, jobs, failed, selected: jobs[Number(query.job ?? failed ?? 0)] ?? 0 };
}

type Selection = ReturnType<typeof selectionOf>;

function JobChoice({ jobs, selected }: Selection) {
  return jobs.length > 1 ? (
    <Choice label="Job" value={String(selected)} options={jobs.map(String)} onPick={(job) => change({ job })} />
  ) : null;
}

function Output({ run, selection }: { run: RunView; selection: Selection }) {
  const { latest, attempt, jobs, failed, selected } = selection;
  const isPurged = isFinal(run.status) && run.jobs[0]!.notices.some((text) => text.endsWith("purged the run"));
  const whose = [jobs.length > 1 && `job ${selected}`, latest > 1 && `attempt ${attempt}`].filter(Boolean).join(", ");
  const aside = (
    <>
      <span class="gap dim">
        {jobs.length > 1 && selected === failed && "This job was the first to fail. "}
        {attempt < latest && <a href={linkWith({ attempt: null })}>Show the latest attempt</a>}
      </span>
      <JobChoice {...selection} />
    </>
  );
  return (
    <Card title={whose ? `Output of ${whose}` : "Output"} aside={aside}>
      <Log key={`${selected} ${attempt} ${isPurged}`} run={run} job={selected} attempt={attempt} />
    </Card>
  );
}

function RunView({ run, query, reload }: { run: RunView; query: Address["query"]; reload: () => void }) {
  const { me } = useSession();
  const stopping = useAction(reload);
  const selection = selectionOf(run, query);
  const { latest, attempt, selected } = selection;
  const job = run.jobs[selected];
  const unsaved = run.jobs.find((each) => each.save_problem);
  const abort = run.status === "terminating";
  const stop = () => call(withQuery(`runs/${run.id}/stop`, { project: run.project }), { body: { abort } });
  const mayChange = hasRole(me, run.project, run.user === me.name ? "member" : "manager");
  const mayStop = mayChange && !isFinal(run.status);
  const buttons = (
    <>
      <Badge status={run.status} />
      {run.parent && <a href={runLink(run.project, run.parent)}>Part of {run.name.replace(/\.\d+$/, "")}</a>}
      <span class="gap" />
      {hasRole(me, run.project, "member") && run.type !== "replica" && run.user !== POD_USER && (
        <a class="button" href={link("new", { project: run.project, like: run.id })}>
          Run again
        </a>
      )}
      {mayStop && (
        <Confirmed question={`${abort ? "Kill" : "Stop"} ${run.name}?`} action={stopping} act={stop}>
          {abort ? "Kill" : "Stop"}
        </Confirmed>
      )}
      {mayChange && isFinal(run.status) && <Purge run={run} action={stopping} />}
    </>
  );
  const service = run.service?.url ? run.service : null;
  const isPlain = service?.settled && !service.setback; // so that the figures say it all
  const waits = run.status === "pending" && !run.elements;
  return (
    <Page title={run.name} aside={buttons}>
      <Notice tone="bad" text={stopping.error} />
      <Notice tone="warn" text={run.warning} />
      <Notice
        tone="warn"
        text={unsaved ? `The latest files of job ${unsaved.job} are not saved: ${unsaved.save_problem}` : null}
      />
      {!waits && !isPlain && <Notice tone={run.status === "failed" ? "bad" : "info"} text={run.reason} />}
      {run.advice.map((text) => (
        <Notice tone={isFinal(run.status) ? "info" : "warn"} text={`It ${text}`} />
      ))}
      {service && <Traffic service={service} />}
      <div class="columns">
        <div>
          {waits && <WhyItWaits run={run} />}
          {attempt > 0 && <Output run={run} selection={selection} />}
          {run.attempts.length > 0 && <Story run={run} />}
          {service && <Addresses run={run} service={service} />}
          {service ? (
            <Replicas run={run} service={service} />
          ) : run.elements ? (
            <Elements run={run} counts={run.elements} />
          ) : (
            <Card title="Requested, granted and used" aside={attempt === 0 && <JobChoice {...selection} />}>
              {job ? <Grant job={job} withUse /> : <Empty title={`The latest attempt has no job ${selected}`} />}
            </Card>
          )}
          {attempt > 0 && <UseAgainstGrant run={run} job={selected} attempt={attempt} />}
        </div>
        <div>
          {run.environment && !isFinal(run.status) && <WayIn run={run} environment={run.environment} />}
          <Facts run={run} />
          {latest > 0 && <Attempts run={run} />}
          <Events run={run} />
        </div>
      </div>
    </Page>
  );
}

export function RunPage({ path, query }: Address) {
  const run = useLive<RunView>(withQuery(`runs/${encodeURIComponent(path[2] ?? "")}`, { project: path[1] }), {
    every: 1500,
  });
  if (!run.data)
    return (
      <Page title="Run">
        <Loaded from={run}>{() => null}</Loaded>
      </Page>
    );
  return <Loaded from={run}>{(data) => <RunView key={data.id} run={data} query={query} reload={run.reload} />}</Loaded>;
}
