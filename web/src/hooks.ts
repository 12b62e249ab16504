import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { call } from "./api";
import type { Role, UserView } from "./types";

export interface Live<Answer> {
  data?: Answer;
  error?: string;
  isCurrent: boolean;
  reload: () => void;
}

interface Polling {
  every?: number; // milliseconds; 0 asks until there is an answer
  body?: object | string;
  delay?: number; // before the first call, for a question that changes as someone types
  keep?: boolean; // the answer to the last question is shown until the next comes
}

export const RETRY_MS = 2000;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

// Asks again and again while the page is in view, and less often where answers are slow.
export function useLive<Answer>(
  path: string | null,
  { every = 2000, body, delay = 0, keep }: Polling = {},
): Live<Answer> {
  const question = JSON.stringify([path, body]);
  const [state, setState] = useState<{ question?: string; data?: Answer; error?: string }>({});
  const [reloads, setReloads] = useState(0);
  useEffect(() => {
    if (path === null) return;
    const stop = new AbortController();
    let timer = 0;
    const ask = async (first: boolean) => {
      const began = performance.now();
      let isAnswered = false;
      try {
        if (first || !document.hidden) {
          const data = await call<Answer>(path, { body, signal: stop.signal });
          isAnswered = true;
          if (!stop.signal.aborted) setState({ question, data });
        }
      } catch (error) {
        if (!stop.signal.aborted)
          setState((last) => ({
            question,
            data: last.question === question ? last.data : undefined,
            error: messageOf(error),
          }));
      }
      if ((every || !isAnswered) && !stop.signal.aborted)
        timer = setTimeout(() => void ask(false), Math.max(every || RETRY_MS, 10 * (performance.now() - began)));
    };
    timer = setTimeout(() => void ask(true), delay);
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [question, every, reloads]);
  const isCurrent = state.question === question;
  return { ...(isCurrent || keep ? state : {}), isCurrent, reload: () => setReloads((count) => count + 1) };
}

export interface Action {
  busy: boolean;
  error?: string;
  run: (act: () => Promise<unknown>) => void;
  forgetError: () => void;
}

export function useAction(after?: () => void): Action {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const run = (act: () => Promise<unknown>) => {
    setState({ busy: true });
    act().then(
      () => {
        setState({ busy: false });
        after?.();
      },
      (error) => setState({ busy: false, error: messageOf(error) }),
    );
  };
  return { ...state, run, forgetError: () => setState(({ busy }) => ({ busy })) };
}

// Draws the component again each second, and gives the time since `since` last changed.
export function useElapsed(since: unknown): number {
  const [elapsed, setElapsed] = useState(0);
  useEffect(() => {
    const began = Date.now();
    setElapsed(0);
    const timer = setInterval(() => setElapsed(Date.now() - began), 1000);
    return () => clearInterval(timer);
  }, [since]);
  return elapsed;
}

export interface Session {
  me: UserView;
  projects: string[];
  project: string;
  theme: string;
}

export const SessionContext = createContext<Session>(null as never);
export const useSession = (): Session => useContext(SessionContext);

const ROLES: Role[] = ["read_only", "member", "manager"];

// Only to hide what the server would refuse.
export function hasRole(me: UserView, project: string, least: Role): boolean {
  const own = me.projects.find((each) => each.project === project);
  return me.admin || (own !== undefined && ROLES.indexOf(own.role) >= ROLES.indexOf(least));
}
