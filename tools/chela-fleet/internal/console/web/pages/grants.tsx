import { Ago, Await, Badge, Button, Card, Empty, Exact, notify, Page, plural, Select } from "chela/kit";
import { useMemo, useState } from "preact/hooks";
import type { Grant } from "../api";
import { Choice, Field, FormDialog } from "../forms";
import { count, day, Facet, fromNow, GatewayLink, hour, NoMatch, Said, Scope, Some } from "../parts";
import { setQuery, useQuery } from "../router";
import { change, useAdmin, useRead } from "../server";

const limit = 1000;
const idleDays = [
  ["", "Any last use"],
  ...[1, 7, 30, 90].map((days) => [String(days), `Unused for ${plural(days, "day")}`] as const),
] as const;
const lives = [
  [day, "1 day"],
  [hour, "1 hour"],
  [7 * day, "7 days"],
  [30 * day, "30 days"],
  [90 * day, "90 days"],
] as const;

interface Order {
  verb: "Revoke" | "Expire";
  grants: Grant[];
}

const keyOf = ({ gateway, id }: Grant) => `${gateway}/${id}`;

const plainCommand = /^Folder: [^;]*; Run: ([^;]*); Program: [^;]*; Time limit: [^;]*; Asked as: [^;]*$/;

/** The command of a plain grant for exec. Any other is shown whole, since each part may matter. */
const headline = ({ source, request }: Grant) => (source === "exec" && plainCommand.exec(request)?.[1]) || request;

export function Grants() {
  const query = useQuery();
  const { gateway, label, tool, agent, unused = "" } = query;
  const unusedSince = useMemo(() => (idleDays.some(([days]) => days && days === unused) ? fromNow(-Number(unused) * day) : ""), [unused]);
  const result = useRead("grants", { gateway, label, tool, agent, unusedSince, limit });
  const admin = useAdmin();
  const [picked, setPicked] = useState<string[]>([]);
  const [order, setOrder] = useState<Order>();
  const all = result.data?.items ?? [];
  // One that a filter has since hidden is not acted on.
  const chosen = all.filter((grant) => picked.includes(keyOf(grant)));
  const buttons = (grants: Grant[], suffix = "") => (
    <div class="row">
      <Button onClick={() => setOrder({ verb: "Expire", grants })}>Expire{suffix}…</Button>
      <Button kind="danger" onClick={() => setOrder({ verb: "Revoke", grants })}>
        Revoke{suffix}…
      </Button>
    </div>
  );
  const actions = admin && all.length > 1 && (
    <>
      <Button kind="quiet" onClick={() => setPicked(chosen.length > 0 ? [] : all.map(keyOf))}>
        {chosen.length > 0 ? "Select none" : "Select all"}
      </Button>
      {chosen.length > 0 && buttons(chosen, ` ${count(chosen.length)}`)}
    </>
  );
  const item = (grant: Grant) => {
    const key = keyOf(grant);
    const toggle = () => setPicked(picked.includes(key) ? picked.filter((other) => other !== key) : [...picked, key]);
    return (
      <article key={key} class="item wraps" aria-label={`Grant on ${grant.gateway}`}>
        {admin && all.length > 1 && (
          <input type="checkbox" aria-label={`Select ${headline(grant).slice(0, 80)}`} checked={picked.includes(key)} onChange={toggle} />
        )}
        <Described grant={grant} />
        {admin && (!grant.order || grant.order.expiresAt) && buttons([grant])}
      </article>
    );
  };
  return (
    <Page title="Grants" summary="Every “allow always” in the fleet, those unused for longest first.">
      <div class="row filters" role="search">
        <Scope />
        <Facet name="tool" label="Tool" values={all.map((grant) => grant.tool)} />
        <Facet name="agent" label="Agent" values={all.map((grant) => grant.agent)} />
        <Select<string> label="Last use" value={unused} options={idleDays} onChange={(unused) => setQuery({ unused })} />
      </div>
      <Card title="Standing grants" actions={actions}>
        <Await result={result}>
          {({ items, more }) => (
            <>
              <Some of={items}>{(grants) => grants.map(item)}</Some>
              {more && <p class="card-foot">These are the first {count(limit)}. Use the filters to see others.</p>}
              {items.length === 0 &&
                (Object.keys(query).length > 0 ? (
                  <NoMatch noun="grant" />
                ) : (
                  <Empty title="No standing grants">
                    When someone answers an approval with “allow always”, it appears here for review.
                  </Empty>
                ))}
            </>
          )}
        </Await>
      </Card>
      {order && <OrderDialog {...order} onDone={() => setPicked([])} onClose={() => setOrder(undefined)} />}
    </Page>
  );
}

function Described({ grant }: { grant: Grant }) {
  const { order, expiresAt } = grant;
  return (
    <div class="grow lines">
      <div class="row">
        <GatewayLink name={grant.gateway} />
        <span class="muted">
          <Said text={grant.tool} />, for agent <Said text={grant.agent} />
        </span>
        {grant.broad && <Badge tone="warn">covers more than this call</Badge>}
        {expiresAt && <Badge>expires {<Ago at={expiresAt} />}</Badge>}
      </div>
      <Exact text={headline(grant)} />
      {headline(grant) !== grant.request && (
        <details class="muted small">
          <summary>All that was approved</summary>
          <Exact text={grant.request} />
        </details>
      )}
      <p class="muted small">
        Granted by <Said text={grant.grantedBy} /> <Ago at={grant.grantedAt} />, asked by <Said text={grant.requestedBy} /> ·{" "}
        {plural(grant.uses, "use")}
        {Date.parse(grant.lastUsedAt) > 0 && [", the last ", <Ago at={grant.lastUsedAt} />]}
      </p>
      {order && (
        <p class="status warn small">
          <span>
            {order.by} {order.expiresAt ? ["set it to expire ", <Ago at={order.expiresAt} />] : "revoked it"}. Waiting for the gateway to
            obey.
          </span>
        </p>
      )}
    </div>
  );
}

function OrderDialog({ verb, grants, onDone, onClose }: Order & { onDone: () => void; onClose: () => void }) {
  const revoking = verb === "Revoke";
  const send = async (life: string) => {
    const expiresAt = revoking ? undefined : fromNow(Number(life));
    await change("grants/end", { grants: grants.map(({ gateway, id }) => ({ gateway, id })), expiresAt });
    notify(`Sent the order for ${plural(grants.length, "grant")}`);
    onDone();
  };
  return (
    <FormDialog
      title={`${verb} ${plural(grants.length, "grant")}?`}
      verb={verb}
      danger={revoking}
      onClose={onClose}
      onSubmit={(field) => send(field("life"))}
    >
      <div class="changes" role="group" aria-label="Grants" tabIndex={0}>
        {grants.map((grant) => (
          <div class="clip">
            <span class="muted">{grant.gateway}</span>{" "}
            <code>
              <Said text={headline(grant).slice(0, 200)} />
            </code>
          </div>
        ))}
      </div>
      {!revoking && (
        <Field label="End in" hint="A grant that ends sooner keeps its own time.">
          <Choice name="life" options={lives} />
        </Field>
      )}
      <p class="muted">Once a grant has ended, such a call needs approval again. A gateway that is offline obeys when it returns.</p>
    </FormDialog>
  );
}
