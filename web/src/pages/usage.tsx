import { useMemo } from "preact/hooks";
import { change, link, linkWith, runLink, type Address } from "../address";
import { withQuery } from "../api";
import { amount, energy, money, UNKNOWN } from "../format";
import { useLive } from "../hooks";
import { Card, Choice, Empty, Field, Loaded, Page, Ratio, Table } from "../parts/basics";
import { CapacityBar, type Part } from "../parts/capacity";
import { Chart } from "../parts/chart";
import { Chips } from "../parts/filters";
import type { GpuUsage, HoursView, UsageReport, UsageRow } from "../types";

const HOUR = 3600_000;
const DAY = 24 * HOUR;
const PERIODS: [string, string][] = [
  ["1", "last hour"],
  ["24", "last day"],
  ["168", "last 7 days"],
  ["720", "last 30 days"],
  ["9504", "last 13 months"],
];
type Unit = Extract<keyof UsageRow, "gpu_hours" | "cpu_hours" | "memory_gb_hours">;
const UNITS: [Unit, string][] = [
  ["gpu_hours", "GPU-hours"],
  ["cpu_hours", "core-hours"],
  ["memory_gb_hours", "GB-hours"],
];
const GROUPS: [string, string][] = [
  ["project", "project"],
  ["user", "user"],
  ["run", "run"],
  ["node", "node"],
  ["fleet", "fleet"],
  ["waste", "run, most wasted GPU time first"],
];
const IDLE_PERCENT = 5;

// A burst is left out, so that one job's burst does not hide another's unused time.
const withinGrant = ({ used, granted, unmeasured, unused }: HoursView): number | null =>
  used === null ? null : Math.max(granted - unmeasured - unused, 0);

function OverTime({ report, unit, noun, step }: { report: UsageReport; unit: Unit; noun: string; step: number }) {
  const rows = new Map(report.rows.map((row) => [Date.parse(row.name), row[unit]]));
  const times: number[] = [];
  for (
    let time = Math.floor(Date.parse(report.since) / step) * step;
    time < Date.parse(report.until) + step;
    time += step
  )
    times.push(time);
  // The last step is drawn to its end. A time with no row had no job.
  const values = (key: keyof HoursView) =>
    times.map((time, at) => {
      const hours = rows.get(at === times.length - 1 ? time - step : time);
      return !hours ? 0 : key === "used" ? withinGrant(hours) : hours[key];
    });
  return (
    <Chart
      title={`${noun} in each ${step === HOUR ? "hour" : "day (UTC)"}`}
      times={times.map((time) => time / 1000)}
      text={amount}
      height={220}
      steps
      lines={(["used", "granted", "requested"] as const).map((key) => ({ label: key, look: key, values: values(key) }))}
    />
  );
}

const idleGpus = (row: UsageRow): string => named(row.gpus.filter((gpu) => (gpu.busy_percent ?? 100) < IDLE_PERCENT));

function lowSm(row: UsageRow): string {
  if (row.low_sm_gpu_hours === null) return UNKNOWN;
  if (row.low_sm_gpu_hours === 0) return "";
  const gpus = named(row.gpus.filter((gpu) => gpu.low_sm_hours));
  return amount(row.low_sm_gpu_hours) + (gpus && ` (${gpus})`);
}

// The figure is a lower bound where a noticeable part of the granted time has no measured power.
function energyOf(row: UsageRow): string {
  if (row.energy_kwh === null) return UNKNOWN;
  const text = energy(row.energy_kwh);
  const isPartial = row.energy_measured_gpu_hours < row.gpu_hours.granted * 0.95;
  return isPartial ? `>${text.startsWith("<") ? energy(0) : text}` : text;
}

function named(gpus: GpuUsage[]): string {
  return [...new Set(gpus.map((gpu) => gpu.node))]
    .map(
      (node) =>
        `${node}: ${gpus
          .filter((gpu) => gpu.node === node)
          .map((gpu) => gpu.index)
          .join(", ")}`,
    )
    .join("; ");
}

function Rows({ report, by, unit, noun }: { report: UsageReport; by: string; unit: Unit; noun: string }) {
  const isOfRuns = by === "run" || by === "waste";
  const isSum = (row: UsageRow) => row === report.total || row === report.others;
  const jobsOf = (row: UsageRow) =>
    row.run_id !== null
      ? runLink(row.project ?? "", row.run_id)
      : linkWith(isSum(row) ? { by: "run" } : { by: "run", [by]: row.name });
  const hasPrices = report.total.cost > 0;
  return (
    <Table
      rows={[...report.rows, ...(report.others ? [report.others] : []), report.total]}
      columns={[
        {
          title: isOfRuns ? "Run" : by,
          cell: (row) => (isSum(row) ? <b>{row.name}</b> : <a href={jobsOf(row)}>{row.name}</a>),
        },
        isOfRuns && { title: "Owner", kind: "spare", cell: (row) => row.user && `${row.user} in ${row.project}` },
        by !== "waste" && { title: "Requested", kind: "number spare", cell: (row) => amount(row[unit].requested) },
        { title: "Granted", kind: "number", cell: (row) => amount(row[unit].granted) },
        {
          title: "Unused",
          kind: "number",
          cell: (row) => (row[unit].used === null ? UNKNOWN : amount(row[unit].unused)),
        },
        {
          title: "Used, of the grant that was measured",
          kind: "long",
          cell: (row) => (
            <Ratio
              part={withinGrant(row[unit])}
              whole={row[unit].granted - row[unit].unmeasured}
              what={noun}
              href={jobsOf(row)}
            />
          ),
        },
        by !== "waste" &&
          report.total[unit].burst > 0 && {
            title: "Burst",
            kind: "number spare",
            cell: (row) => (row[unit].used === null ? UNKNOWN : amount(row[unit].burst)),
          },
        by === "waste" && { title: "Idle GPUs", kind: "wide", cell: idleGpus },
        by === "waste" && !!report.total.low_sm_gpu_hours && { title: "Low SM", kind: "wide", cell: lowSm },
        unit === "gpu_hours" &&
          by !== "waste" &&
          report.total.energy_kwh !== null && { title: "GPU energy", kind: "number spare", cell: energyOf },
        hasPrices && {
          title: "Whole cost",
          kind: by === "waste" ? "number spare" : "number",
          cell: (row) => money(row.cost),
        },
        hasPrices &&
          (by === "waste"
            ? { title: "Waste cost", kind: "number", cell: (row) => money(row.unused_cost + row.low_sm_cost) }
            : { title: "For unused GPUs", kind: "number spare", cell: (row) => money(row.unused_cost) }),
      ]}
    />
  );
}

function Day({ label, name, value }: { label: string; name: string; value?: string }) {
  return (
    <Field label={label}>
      <input
        type="date"
        name={name}
        value={value ?? ""}
        onChange={(event) => change({ [name]: event.currentTarget.value })}
      />
    </Field>
  );
}

export function UsagePage({ query }: Address) {
  const { hours = "168", from, to, by = "project", project, user, node, fleet } = query;
  const [unit, noun] = UNITS.find(([name]) => name === query.unit) ?? UNITS[0]!;
  // The start moves on once a minute, so that it is not a new question at each drawing.
  const since = useMemo(
    () => Date.parse(from ?? "") || (Date.parse(to ?? "") + DAY || Date.now()) - (Number(hours) || 168) * HOUR,
    [hours, from, to, Math.floor(Date.now() / 60_000)],
  );
  const until = Date.parse(to ?? "") + DAY || undefined;
  const step = since < Date.now() - 8 * DAY ? DAY : HOUR;
  const shared = {
    since: new Date(since).toISOString(),
    until: until && new Date(until).toISOString(),
    in_project: project,
    user,
    node,
    fleet,
  };
  const polling = { every: 10_000, keep: true };
  const series = useLive<UsageReport>(withQuery("ledger", { ...shared, by: step === HOUR ? "hour" : "day" }), polling);
  const rows = useLive<UsageReport>(
    withQuery("ledger", { ...shared, limit: 100, ...(by === "waste" ? { waste: true } : { by }) }),
    polling,
  );
  const partLink = (part: Part) =>
    ["used", "unused", "unmeasured"].includes(part)
      ? link("usage", { hours, from, to, unit, by: part === "unused" && unit === "gpu_hours" ? "waste" : "run" })
      : link("gpus", { part });
  return (
    <Page title="Usage">
      <div class="controls">
        <Choice
          label="Period"
          value={from || to ? "" : hours}
          options={from || to ? [["", "these days"], ...PERIODS] : PERIODS}
          onPick={(picked) => change({ hours: picked, from: "", to: "" })}
        />
        <Day label="First day (UTC)" name="from" value={from} />
        <Day label="Last day (UTC)" name="to" value={to} />
        <Choice label="Resource" value={unit} options={UNITS} onPick={(picked) => change({ unit: picked })} />
        <Choice label="By" value={by} options={GROUPS} onPick={(picked) => change({ by: picked })} />
        <Chips filters={{ project, user, node, fleet }} />
      </div>
      <Loaded from={rows}>
        {(report) => (
          <>
            {report.capacity[unit].total > 0 && (
              <Card
                title="The whole cluster"
                aside={
                  report.capacity.bill > 0 && (
                    <span class="dim">
                      cost {money(report.capacity.bill)}, of which {money(report.capacity.granted_cost)} fell on jobs
                    </span>
                  )
                }
              >
                <CapacityBar capacity={report.capacity[unit]} noun={noun} linkTo={partLink} />
                <p class="dim">
                  The links on granted time list the runs of this period. The other links show the GPUs as they are now.
                  Time in which the server was down counts as unhealthy.
                </p>
              </Card>
            )}
            {report.rows.length === 0 ? (
              <Card>
                <Empty title={by === "waste" ? "No granted GPU went unused" : "No job ran in this period"}>
                  The ledger keeps 13 months of what each job requested, was granted and used.
                </Empty>
              </Card>
            ) : (
              <>
                <Card title={`${noun} by ${GROUPS.find(([name]) => name === by)?.[1]}`}>
                  <Rows report={report} by={by} unit={unit} noun={noun} />
                  {by !== "waste" && report.total[unit].burst > 0 && (
                    <p class="sum">
                      Burst is what jobs used beyond their own grants. The percentages and the chart leave it out.
                    </p>
                  )}
                  {by === "waste" && !!report.total.low_sm_gpu_hours && (
                    <p class="sum">Low SM is the GPU-hours that were busy with nearly all of the GPU's SMs idle.</p>
                  )}
                </Card>
                <Card title="Over time">
                  <Loaded from={series}>
                    {(data) => <OverTime report={data} unit={unit} noun={noun} step={step} />}
                  </Loaded>
                </Card>
              </>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
