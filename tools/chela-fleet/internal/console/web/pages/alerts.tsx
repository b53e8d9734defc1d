import { Ago, Await, Badge, Button, Card, confirmed, Empty, Page, plural, Segments } from "chela/kit";
import type { Alert } from "../api";
import { count, GatewayLink, NoMatch, Prose, Said, Scope, Some } from "../parts";
import { setQuery, to, useQuery } from "../router";
import { change, useAdmin, useRead } from "../server";

const limit = 1000;
const views = [
  ["", "Open"],
  ["all", "All"],
] as const;
const rewritten = "Unless its state was restored from a backup, treat the host as compromised.";
const kinds: Record<string, { title: string; advice: string; mild?: boolean; evidence?: string }> = {
  fork: { title: "Ledger rewritten", advice: rewritten, evidence: "withdrawn" },
  rewind: { title: "Ledger rewound", advice: rewritten, evidence: "withdrawn" },
  gap: { title: "Entries missing", advice: "Run `chela ledger verify` on the host, and find out who removed them.", evidence: "all" },
  damage: { title: "Ledger damaged", advice: "Keep a copy of its state folder, and run `chela ledger verify` there.", evidence: "all" },
  key: { title: "New ledger key", advice: "Unless its operator replaced the key, treat the host as compromised." },
  silence: { title: "Gone silent", advice: "Run `chela fleet status` on the host. This closes when the gateway returns.", mild: true },
  policy: { title: "Policy refused", advice: "It keeps the policy that it had. Run `chela fleet status` on the host." },
  quota: { title: "Over its quota", advice: "The server has none of its later entries. Find out why it makes so many calls." },
  left: { title: "Left the fleet", advice: "The policy no longer binds it. Check that this was meant.", mild: true },
};

const acknowledge = (alerts: Alert[]) => change("alerts/acknowledge", { ids: alerts.map(({ id }) => id) });

export function Alerts() {
  const { gateway, label, show = "" } = useQuery();
  const result = useRead("alerts", { gateway, label, all: show === "all", limit });
  const open = result.data?.items.filter((alert) => !alert.closedAt) ?? [];
  const acknowledgeAll = async () => {
    const title = `Acknowledge ${plural(open.length, "alert")}?`;
    if (await confirmed(title, "They close under your name, and stay listed under All.", "Acknowledge")) await acknowledge(open);
  };
  const actions = (
    <>
      {useAdmin() && open.length > 1 && !result.stale && <Button onClick={acknowledgeAll}>Acknowledge all</Button>}
      <Segments<string> label="Show" value={show} options={views} onChange={(show) => setQuery({ show })} />
    </>
  );
  return (
    <Page title="Alerts" summary="What the server noticed about a gateway or its ledger.">
      <div class="row filters" role="search">
        <Scope />
      </div>
      <Card title={show ? "All alerts" : "Open alerts"} actions={actions}>
        <Await result={result}>
          {({ items, more }) => (
            <>
              <Some of={items}>{(alerts) => alerts.map((alert) => <Item key={alert.id} alert={alert} />)}</Some>
              {more && <p class="card-foot">These are the newest {count(limit)}. Filter by gateway or label to see others.</p>}
              {items.length === 0 &&
                (gateway || label ? (
                  <NoMatch noun="alert" />
                ) : (
                  <Empty title="Nothing needs your attention">
                    An alert appears here when a gateway goes silent, refuses the policy or leaves, or its ledger is not as it was.
                  </Empty>
                ))}
            </>
          )}
        </Await>
      </Card>
    </Page>
  );
}

function Item({ alert }: { alert: Alert }) {
  const { title, advice, mild, evidence } = kinds[alert.kind] ?? { title: alert.kind, advice: "" };
  const admin = useAdmin();
  return (
    <article class="item wraps" aria-label={`${title}: ${alert.gateway}`}>
      <div class="grow lines">
        <div class="row">
          <Badge tone={alert.closedAt ? "" : mild ? "warn" : "bad"}>{title}</Badge>
          <GatewayLink name={alert.gateway} />
          <span class="muted small">
            <Ago at={alert.raisedAt} />
            {alert.count > 1 && [` · ${count(alert.count)} times, last `, <Ago at={alert.lastAt} />]}
          </span>
        </div>
        {[...new Set([alert.message, alert.lastMessage])].filter(Boolean).map((message) => (
          <p class="sentence">
            <Said text={message} />
          </p>
        ))}
        <p class="muted">
          {alert.closedAt ? (
            [alert.closedBy ? `Acknowledged by ${alert.closedBy} ` : "Closed by itself ", <Ago at={alert.closedAt} />, "."]
          ) : (
            <Prose text={advice} />
          )}{" "}
          {evidence && <a href={to("ledger", { gateway: alert.gateway, kind: evidence })}>See {evidence} entries</a>}
        </p>
      </div>
      {admin && !alert.closedAt && <Button onClick={() => acknowledge([alert])}>Acknowledge</Button>}
    </article>
  );
}
