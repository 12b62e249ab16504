// Says why a fleet has stopped renting, and lets an administrator resume it.
import { call } from "../api";
import { useSession, type Action } from "../hooks";
import type { CloudFleetView } from "../types";
import { Confirmed, Notice } from "./basics";

export function Suspension({ fleet, action }: { fleet?: CloudFleetView; action: Action }) {
  const { me } = useSession();
  if (!fleet?.suspended) return null;
  return (
    <>
      <Notice tone="bad" text={fleet.suspended} />
      {me.admin && (
        <p>
          <Confirmed
            question={`Let fleet ${fleet.name} rent machines again?`}
            action={action}
            act={() => call(`fleets/${fleet.name}/resume`, { method: "POST" })}
          >
            Resume renting
          </Confirmed>
        </p>
      )}
    </>
  );
}
