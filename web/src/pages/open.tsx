// Where a service sends a browser that it does not know, to be sent back with a pass.
import { useEffect } from "preact/hooks";
import type { Address } from "../address";
import { call, withQuery } from "../api";
import { useAction } from "../hooks";
import { Notice, Page } from "../parts/basics";
import type { LoginLink } from "../types";

export function OpenPage({ path: [, project, run = ""], query }: Address) {
  const action = useAction();
  useEffect(() => {
    action.run(async () => {
      const route = withQuery(`runs/${encodeURIComponent(run)}/entrances`, { project });
      location.replace((await call<LoginLink>(route, { body: { path: query.to ?? "/" } })).url);
    });
  }, [project, run, query.to]);
  return (
    <Page title={`Opening ${run}`}>
      <Notice tone="bad" text={action.error} />
    </Page>
  );
}
