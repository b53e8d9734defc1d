import { Ago, Await, Badge, Button, Card, Empty, Notice, Page, plural, Segments, Status, Table } from "chela/kit";
import { useState } from "preact/hooks";
import type { Drift as Compared, Version } from "../api";
import { DraftCard, useDraft } from "../draft";
import { Choice, Field, FormDialog } from "../forms";
import { GatewayLink, isMember, NoMatch, Said, Scope, Some } from "../parts";
import { setQuery, to, useQuery } from "../router";
import { read, useAdmin, useRead } from "../server";

const views = [
  ["", "Differences"],
  ["baseline", "Baseline"],
] as const;
/** In the order in which they are listed. */
const statuses = {
  drifted: { tone: "warn", text: "drifted" },
  unreported: { tone: "", text: "has sent no report" },
  "no-baseline": { tone: "", text: "no baseline fits its labels" },
  matches: { tone: "good", text: "matches" },
} as const;

export function Drift() {
  const { view = "" } = useQuery();
  return (
    <Page
      title="Drift"
      summary="How each gateway's version, plugins, findings and settings differ from the baseline."
      actions={<Segments<string> label="View" value={view} options={views} onChange={(view) => setQuery({ view })} />}
    >
      {view ? <Baseline /> : <Differences />}
    </Page>
  );
}

function Differences() {
  const { gateway, label } = useQuery();
  const result = useRead("drift", { gateway, label });
  const admin = useAdmin();
  const rank = ({ status }: Compared) => Object.keys(statuses).indexOf(status);
  const version = result.data?.baselineVersion;
  return (
    <>
      <div class="row filters" role="search">
        <Scope />
      </div>
      <Card title="Gateways" actions={!!version && <span class="muted small">Against version {version} of the baseline</span>}>
        <Await result={result}>
          {({ gateways }) =>
            !version ? (
              <Empty title="No baseline is declared">
                A baseline says how gateways should be set up.{" "}
                {admin ? <a href={to("drift", { view: "baseline" })}>Declare one</a> : "Ask an admin to declare one"}, starting from a
                gateway that is as it should be.
              </Empty>
            ) : gateways.length > 0 ? (
              <Some of={gateways.toSorted((a, b) => rank(a) - rank(b))} step={50}>
                {(shown) => shown.map((drift) => <Item key={drift.gateway} drift={drift} />)}
              </Some>
            ) : gateway || label ? (
              <NoMatch noun="gateway" />
            ) : (
              <Empty title="No gateway to compare">
                Add one under <a href={to("gateways")}>Gateways</a>.
              </Empty>
            )
          }
        </Await>
      </Card>
    </>
  );
}

function Item({ drift: { gateway, baseline, status, reportedAt, differences } }: { drift: Compared }) {
  const value = (label: string, text: string) => (
    <td class="mono verbatim" data-label={label}>
      {text ? <Said text={text} /> : <i class="muted">absent</i>}
    </td>
  );
  return (
    <article class="drift" aria-label={gateway}>
      <div class="row pad">
        <GatewayLink name={gateway} />
        <Status tone={statuses[status].tone}>
          {differences.length > 0 ? plural(differences.length, "difference") : statuses[status].text}
        </Status>
        <span class="muted small push">
          {baseline && `Held to ${baseline}`}
          {baseline && reportedAt && " · "}
          {reportedAt && ["reported ", <Ago at={reportedAt} />]}
        </span>
      </div>
      {differences.length > 0 && (
        <Table columns={["What", "Baseline", "Gateway"]}>
          {differences.map(({ area, name, want, got }) => (
            <tr>
              <td class="verbatim">
                <Badge>{area}</Badge> <Said text={name} />
              </td>
              {value("Baseline", want)}
              {value("Gateway", got)}
            </tr>
          ))}
        </Table>
      )}
    </article>
  );
}

function Baseline() {
  return <Await result={useRead("baseline")}>{(current) => <BaselineDraft fetched={current} />}</Await>;
}

function BaselineDraft({ fetched }: { fetched: Version }) {
  const draft = useDraft("baseline", fetched);
  const admin = useAdmin();
  const members = useRead("gateways", {}, { poll: false }).data?.items.filter(isMember) ?? [];
  const [capturing, setCapturing] = useState(false);
  const capture = async (name: string) => draft.write((await read("baseline/capture", { name })).source);
  return (
    <>
      <DraftCard
        draft={draft}
        readOnly={!admin}
        actions={admin && members.length > 0 && <Button onClick={() => setCapturing(true)}>Copy from a gateway…</Button>}
        effect={<p class="muted">A baseline changes no gateway. It only decides what is shown as drift.</p>}
      >
        {!draft.source && (
          <Notice>
            {admin ? "Copy a baseline from a gateway that is as it should be, then edit it." : "Ask an admin to declare one."}
          </Notice>
        )}
      </DraftCard>
      <p class="muted small reference">
        A gateway is held to the first baseline whose <code>labels</code> it has. What a baseline leaves out is not compared.
      </p>
      {capturing && (
        <FormDialog
          title="Copy from a gateway"
          verb="Copy"
          onClose={() => setCapturing(false)}
          onSubmit={(field) => capture(field("name"))}
        >
          <Field label="Gateway" hint="Its last report replaces the text in the editor. Nothing changes until you apply that.">
            <Choice name="name" options={members.map(({ name }) => [name, name] as const)} />
          </Field>
        </FormDialog>
      )}
    </>
  );
}
