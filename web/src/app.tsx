// The frame around the pages, and which page an address stands for.
import { render, type FunctionComponent } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { link, useAddress, type Address } from "./address";
import { logOut, storedLogin } from "./api";
import { SessionContext, useAction, useLive } from "./hooks";
import { GpusPage } from "./pages/gpus";
import { LoginPage } from "./pages/login";
import { NewRunPage } from "./pages/new-run";
import { NodesPage } from "./pages/nodes";
import { OffersPage } from "./pages/offers";
import { OpenPage } from "./pages/open";
import { OverviewPage } from "./pages/overview";
import { ProjectsPage } from "./pages/projects";
import { RunPage } from "./pages/run";
import { RunsPage } from "./pages/runs";
import { SecretsPage } from "./pages/secrets";
import { TokensPage } from "./pages/tokens";
import { UsagePage } from "./pages/usage";
import { UsersPage } from "./pages/users";
import { Card, Empty, Loaded, Notice, Page } from "./parts/basics";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/map.css";
import "./styles/log.css";
import type { ProjectView, UserView } from "./types";

const PAGES: {
  path: string;
  label?: string;
  view: FunctionComponent<Address>;
  ofProject?: boolean;
  forAdmins?: boolean;
}[] = [
  { path: "", label: "Overview", view: OverviewPage, ofProject: true },
  { path: "runs", label: "Runs", view: RunsPage, ofProject: true },
  { path: "usage", label: "Usage", view: UsagePage },
  { path: "projects", label: "Projects", view: ProjectsPage },
  { path: "nodes", label: "Nodes", view: NodesPage },
  { path: "offers", label: "Offers", view: OffersPage },
  { path: "secrets", label: "Secrets", view: SecretsPage, ofProject: true },
  { path: "tokens", label: "Tokens", view: TokensPage },
  { path: "users", label: "Users", view: UsersPage, forAdmins: true },
  { path: "new", view: NewRunPage, ofProject: true },
  { path: "gpus", view: GpusPage },
  { path: "open", view: OpenPage },
];

const NoPage = () => (
  <Page title="Not found">
    <Card>
      <Empty title="There is no such page">
        <a href={link("")}>Go to the overview</a>
      </Empty>
    </Card>
  </Page>
);

// Draws the component again when another tab, or a refused token, changes what is stored.
function useStorage(): void {
  const [, setChanges] = useState(0);
  useEffect(() => {
    const count = () => setChanges((changes) => changes + 1);
    addEventListener("storage", count);
    return () => removeEventListener("storage", count);
  }, []);
}

// The system's, unless the other has been chosen.
function useTheme(): [string, () => void] {
  const [system] = useState(() => matchMedia("(prefers-color-scheme: dark)"));
  const usual = () => (system.matches ? "dark" : "light");
  const current = () => localStorage.getItem("inspan.theme") || usual();
  const [theme, setTheme] = useState(current);
  useEffect(() => system.addEventListener("change", () => setTheme(current())), []);
  useLayoutEffect(() => void (document.documentElement.dataset.theme = theme), [theme]);
  const flip = () => {
    const other = theme === "dark" ? "light" : "dark";
    localStorage.setItem("inspan.theme", other === usual() ? "" : other);
    setTheme(other);
  };
  return [theme, flip];
}

function Frame({ address, theme, flipTheme }: { address: Address; theme: string; flipTheme: () => void }) {
  const me = useLive<UserView>("me", { every: 30_000 });
  const projects = useLive<ProjectView[]>("projects", { every: 30_000 });
  const leaving = useAction();
  const main = useRef<HTMLElement>(null);
  const [section, runsProject, run] = address.path;
  const page = PAGES.find((each) => each.path === section);
  const View = section === "runs" && run ? RunPage : (page?.view ?? NoPage);
  const names = projects.data?.map((each) => each.name) ?? [];
  const lastProject = useRef<string>();
  const named = run ? runsProject : page?.ofProject ? address.query.project : undefined;
  if (named && names.includes(named)) lastProject.current = named;
  const project = named ?? lastProject.current ?? me.data?.projects[0]?.project ?? names[0] ?? "";
  const place = address.path.join("/");
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [place]);
  return (
    <>
      <header class="top">
        <a class="brand" href={link("")}>
          <img src="assets/icon.svg" alt="" width={22} height={22} />
          inspan
        </a>
        <nav aria-label="Pages">
          {PAGES.filter((each) => each.label && (!each.forAdmins || me.data?.admin)).map((each) => (
            <a
              href={link(each.path, { project: each.ofProject && each.path ? project : null })}
              aria-current={each === page ? "page" : undefined}
            >
              {each.label}
            </a>
          ))}
        </nav>
        <span class="dim">{me.data?.name}</span>
        <button onClick={flipTheme}>{theme === "dark" ? "Light" : "Dark"}</button>
        <button onClick={() => leaving.run(logOut)}>Log out</button>
      </header>
      {me.data?.banner && <p class="banner">{me.data.banner}</p>}
      <main ref={main} tabIndex={-1}>
        <Notice tone="bad" text={leaving.error && `You are still logged in: ${leaving.error}. Try again`} />
        <Loaded from={me}>
          {(user) => (
            <SessionContext.Provider value={{ me: user, projects: names, project, theme }}>
              <View {...address} />
            </SessionContext.Provider>
          )}
        </Loaded>
      </main>
    </>
  );
}

function App() {
  useStorage();
  const address = useAddress();
  const [theme, flipTheme] = useTheme();
  const login = storedLogin();
  const ticket = address.path[0] === "login" ? address.query.ticket : undefined;
  return login && !ticket ? (
    <Frame key={login.id} address={address} theme={theme} flipTheme={flipTheme} />
  ) : (
    <LoginPage ticket={ticket} />
  );
}

render(<App />, document.body);
