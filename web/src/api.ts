// Calls the API with the token that this browser has been given.
import type { NewToken, Problem } from "./types";

export type Query = Record<string, string | number | boolean | null | undefined>;

export function withQuery(path: string, query: Query = {}): string {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = pairs.map(([name, value]) => `${name}=${encodeURIComponent(value ?? "")}`).join("&");
  return text ? `${path}?${text}` : path;
}

type Login = Pick<NewToken, "id" | "token">;
const LOGIN = "inspan.login";

export function storedLogin(): Login | null {
  return JSON.parse(localStorage.getItem(LOGIN) ?? "null") as Login | null;
}

function storeLogin(login: Login | null): void {
  localStorage.setItem(LOGIN, JSON.stringify(login && { id: login.id, token: login.token }));
  dispatchEvent(new Event("storage"));
}

interface Options {
  method?: string;
  body?: object | string; // text is a task's YAML
  token?: string;
  key?: string; // for idempotency
  signal?: AbortSignal;
}

export async function send(path: string, { method, body, token, key, signal }: Options = {}): Promise<Response> {
  const used = token ?? storedLogin()?.token;
  const headers = new Headers({ Authorization: `Bearer ${used}` });
  if (body !== undefined)
    headers.set("Content-Type", typeof body === "string" ? "application/yaml" : "application/json");
  if (key) headers.set("Idempotency-Key", key);
  const response = await fetch(`api/v1/${path}`, {
    method: method ?? (body === undefined ? "GET" : "POST"),
    body: typeof body === "object" ? JSON.stringify(body) : body,
    headers,
    signal,
  }).catch(() => Promise.reject(new Error("the server cannot be reached")));
  if (response.ok) return response;
  if (response.status === 401 && used === storedLogin()?.token) storeLogin(null);
  const problem = (await response.json().catch(() => null)) as Problem | null;
  throw new Error(problem?.message ?? `the server answered ${response.status}`);
}

export async function call<Answer>(path: string, options?: Options): Promise<Answer> {
  const response = await send(path, options);
  const isYaml = response.headers.get("Content-Type")?.startsWith("application/yaml");
  return (await (isYaml ? response.text() : response.json())) as Answer;
}

export async function logInWithTicket(ticket: string): Promise<void> {
  storeLogin(await call<NewToken>("tickets/redeem", { method: "POST", token: ticket }));
}

// The token that is typed may last for good, so it is traded for one that does not, and is not kept.
export async function logInWithToken(token: string): Promise<void> {
  if (!/^\w+$/.test(token)) throw new Error("a token is one word, and begins with inspan_user_");
  await logInWithTicket((await call<NewToken>("tickets", { method: "POST", token })).token);
}

// The login is kept until the server has revoked it, so that the user can try again.
export async function logOut(): Promise<void> {
  await send(`tokens/${storedLogin()?.id}?issued=keep`, { method: "DELETE" });
  sessionStorage.clear();
  storeLogin(null);
}
