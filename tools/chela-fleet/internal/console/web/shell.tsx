import { Await, Badge, Boundary, Button, Empty, Icon, icons, notify, Overlays, Select, setTheme, Status, theme, useStore } from "chela/kit";
import { useEffect, useRef, useState } from "preact/hooks";
import { Alerts } from "./pages/alerts";
import { Drift } from "./pages/drift";
import { Gateways } from "./pages/gateways";
import { Grants } from "./pages/grants";
import { History } from "./pages/history";
import { Ledger } from "./pages/ledger";
import { Policy } from "./pages/policy";
import { route, to } from "./router";
import { Fleet, session, signOut, useRead } from "./server";

const pages = [
  { id: "gateways", title: "Gateways", View: Gateways, icon: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.1M8 16.5h.1" },
  { id: "alerts", title: "Alerts", View: Alerts, icon: "M6 10a6 6 0 0 1 12 0v4l2 3H4l2-3zM10 20.5h4" },
  { id: "policy", title: "Policy", View: Policy, icon: icons.shield },
  { id: "ledger", title: "Ledger", View: Ledger, icon: icons.ledger },
  { id: "grants", title: "Grants", View: Grants, icon: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM11 13l9-9M17 7l3 3M14 10l2 2" },
  { id: "drift", title: "Drift", View: Drift, icon: icons.sliders },
  { id: "history", title: "History", View: History, icon: icons.clock },
];
const themes = [
  ["system", "System theme"],
  ["light", "Light theme"],
  ["dark", "Dark theme"],
] as const;

export function Shell() {
  const place = useStore(route);
  const overview = useRead("overview");
  const [menuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const page = pages.find(({ id }) => id === place.page);
  const { you, openAlerts = 0 } = overview.data ?? {};
  const alerts = openAlerts > 0 && <Badge tone="bad">{openAlerts}</Badge>;

  useEffect(() => {
    // A link that failed leaves the session that there was.
    if (session.value.problem) notify(session.value.problem, "error");
  }, []);
  useEffect(() => setMenuOpen(false), [place]);
  useEffect(() => {
    main.current?.scrollTo(0, 0);
    main.current?.focus();
  }, [place.page, place.query.name]);
  useEffect(() => {
    document.title = `${openAlerts ? `(${openAlerts}) ` : ""}${page ? `${page.title} · ` : ""}Chela Fleet`;
  }, [page, openAlerts]);

  return (
    <div class="shell">
      <button class="skip button" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <header class={`sidebar ${menuOpen ? "open" : ""}`} onKeyDown={({ key }) => key === "Escape" && setMenuOpen(false)}>
        <div class="brand">
          <Icon path={icons.claw} />
          <strong class="grow">Chela Fleet</strong>
          <button class="button quiet narrow" aria-label="Menu" aria-expanded={menuOpen} onClick={() => setMenuOpen(!menuOpen)}>
            {alerts}
            <Icon path={menuOpen ? icons.close : icons.menu} />
          </button>
        </div>
        <nav aria-label="Pages">
          {pages.map(({ id, title, icon }) => (
            <a key={id} href={to(id)} aria-current={id === place.page ? "page" : undefined} onClick={() => setMenuOpen(false)}>
              <Icon path={icon} />
              <span class="grow">{title}</span>
              {id === "alerts" && alerts}
            </a>
          ))}
          <div class="account small">
            {you && (
              <p class="row">
                <strong class="grow clip">{you.name}</strong> <Badge>{you.role}</Badge>
              </p>
            )}
            <Select<string> label="Theme" value={useStore(theme)} options={themes} onChange={setTheme} />
            <Button onClick={signOut}>Sign out</Button>
            <p class="muted" role="status">
              {overview.error ? <Status tone="warn">Reconnecting</Status> : you && <Status tone="good">Connected</Status>}
            </p>
          </div>
        </nav>
      </header>
      <div class="stage">
        <main ref={main} tabIndex={-1}>
          {overview.data ? (
            <Fleet.Provider value={overview.data}>
              <Boundary key={place.page}>{page ? <page.View /> : <Missing />}</Boundary>
            </Fleet.Provider>
          ) : (
            <div class="page">
              <Await result={overview}>{() => null}</Await>
            </div>
          )}
        </main>
      </div>
      <Overlays />
    </div>
  );
}

function Missing() {
  return (
    <Empty title="There is no such page">
      Go to <a href={to("gateways")}>Gateways</a>.
    </Empty>
  );
}
