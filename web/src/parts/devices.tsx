// A node's GPUs one by one, and an administrator's actions on them.
import { useEffect, useState } from "preact/hooks";
import { link, runLink } from "../address";
import { call } from "../api";
import { size, UNKNOWN, watts } from "../format";
import { useAction, useLive, useSession, type Action, type Live } from "../hooks";
import type { ClusterState, GpuOverview, GpuView, NodeOverview, NodeView } from "../types";
import { Card, Confirmed, Notice, Sentence, Table, type Column } from "./basics";

// The state is large in a large cluster, so it is asked for often only while a reset or a self-test is under way.
export function useClusterState(): Live<ClusterState> {
  const [every, setEvery] = useState(10_000);
  const state = useLive<ClusterState>("cluster/state", { every });
  const isChanging = state.data?.nodes.some(
    (node) => node.reset?.status === "running" || node.gpus.some((gpu) => gpu.waiting_for),
  );
  useEffect(() => setEvery(isChanging ? 1500 : 10_000), [isChanging]);
  return state;
}

export function ResetButton({ node, gpu, action }: { node: string; gpu?: number; action: Action }) {
  const question =
    gpu === undefined
      ? `Have ${node} let go of the GPU driver, and then find and test its GPUs again?`
      : `Reset GPU ${gpu} of ${node}?`;
  return (
    <Confirmed question={question} action={action} act={() => call(`nodes/${node}/reset`, { body: { gpu } })}>
      Reset
    </Confirmed>
  );
}

export function ResetNotice({ node: { name, reset } }: { node: NodeView }) {
  if (!reset) return null;
  const outcome = { running: "is under way", done: "is done", failed: "failed" }[reset.status];
  return (
    <Notice
      tone={reset.status === "failed" ? "bad" : "info"}
      text={`The reset of ${name} ${outcome}${reset.message ? `: ${reset.message}` : ""}`}
    />
  );
}

function notesOn(gpu: GpuOverview, details?: GpuView): string[] {
  const waiting = details?.waiting_for && `it waits for ${details.waiting_for}`;
  return [
    details?.set_aside || waiting ? details?.set_aside : gpu.out_of_service,
    waiting,
    gpu.tenants.some((each) => each.low_sm) && "busy but hardly working",
    gpu.throttle && gpu.throttle !== "none" && `throttled (${gpu.throttle})`,
    details?.whole_only && `granted only whole: ${details.whole_only}`,
    details?.unified_memory && "its memory is a part of the machine's",
  ].filter((note) => typeof note === "string");
}

export function Devices({ node, reload }: { node: NodeOverview; reload: () => void }) {
  const { me } = useSession();
  const state = useClusterState();
  const action = useAction(() => {
    state.reload();
    reload();
  });
  const details = state.data?.nodes.find((each) => each.name === node.name);
  const detailsOf = (gpu: GpuOverview) => details?.gpus.find((each) => each.index === gpu.index);
  const given = (key: keyof GpuOverview) => node.gpus.some((gpu) => gpu[key] !== null);
  const jobsOn = ({ tenants: [only, ...others] }: GpuOverview) =>
    only?.run_id && others.length === 0 ? runLink(only.project, only.run_id) : link("gpus", { node: node.name });
  const percentages = (
    title: string,
    key: keyof GpuOverview & `${string}_percent`,
    kind: Column<GpuOverview>["kind"],
  ): Column<GpuOverview> => ({
    title,
    kind,
    cell: (gpu) => (gpu[key] === null ? UNKNOWN : <a href={jobsOn(gpu)}>{gpu[key]}%</a>),
  });
  const actions = (gpu: GpuOverview) => {
    const verb = detailsOf(gpu)?.set_aside ? "Resume" : "Drain";
    const path = `nodes/${node.name}/gpus/${gpu.index}/${verb.toLowerCase()}`;
    return (
      <>
        <button disabled={action.busy || !details} onClick={() => action.run(() => call(path, { method: "POST" }))}>
          {verb}
        </button>{" "}
        <ResetButton node={node.name} gpu={gpu.index} action={action} />
      </>
    );
  };
  return (
    <Card title="Each GPU">
      <Notice tone="bad" text={action.error ?? state.error} />
      {details && <ResetNotice node={details} />}
      <Table
        rows={node.gpus}
        keyOf={(gpu) => gpu.index}
        columns={[
          { title: "GPU", cell: (gpu) => gpu.index },
          { title: "Model", kind: "spare", cell: (gpu) => `${gpu.name}, ${size(gpu.memory_bytes)}` },
          percentages("Busy, of the time", "busy_percent", "number"),
          given("sm_percent") && percentages("Active, of the SMs", "sm_percent", "number"),
          given("tensor_percent") && percentages("Tensor, of the peak", "tensor_percent", "number spare"),
          given("memory_bandwidth_percent") &&
            percentages("Bandwidth, of the peak", "memory_bandwidth_percent", "number spare"),
          given("power_watts") && { title: "Power", kind: "number", cell: (gpu) => watts(gpu.power_watts) },
          given("temperature_celsius") && {
            title: "Temperature",
            kind: "number spare",
            cell: (gpu) => (gpu.temperature_celsius === null ? UNKNOWN : `${gpu.temperature_celsius}°C`),
          },
          {
            title: "Notes",
            kind: "wide",
            cell: (gpu) =>
              notesOn(gpu, detailsOf(gpu)).map((note) => (
                <div class="said">
                  <Sentence text={note} />
                </div>
              )),
          },
          me.admin && { title: "Action", kind: "buttons", cell: actions },
        ]}
      />
      <p class="sum">
        Busy is the part of the time in which any kernel runs.
        {given("sm_percent") && " The other percentages say how much of the GPU those kernels put to work."}
      </p>
    </Card>
  );
}
