import { Ago, Await, Badge, Button, Card, confirmed, Empty, Facts, Icon, icons, Notice, notify, Page, Table } from "chela/kit";
import { useState } from "preact/hooks";
import type { Gateway, Report } from "../api";
import { FormDialog, LabelsField, parseLabels } from "../forms";
import { count, GatewayState, isMember, LabelList, Prose, Said, Some } from "../parts";
import { to } from "../router";
import { change, useAdmin, useFleet, useRead } from "../server";

export function PolicyHeld({ gateway }: { gateway: Gateway }) {
  const behind = gateway.policyVersion !== useFleet().policyVersion;
  return (
    <>
      {gateway.policyVersion ? `version ${gateway.policyVersion}` : <span class="muted">none</span>}{" "}
      {isMember(gateway) && (gateway.refused ? <Badge tone="bad">refused</Badge> : behind && <Badge tone="warn">behind</Badge>)}
    </>
  );
}

const advice = {
  online: "",
  silent: "This gateway has gone silent. Run `chela fleet status` on its host to see why. Changes reach it when it returns.",
  revoked: "This gateway was revoked, and its ledger is kept. To bring its host back, run `chela fleet leave` there and add it anew.",
  left: "This gateway's operator took it out of the fleet, so the policy no longer binds it. Its ledger is kept.",
};

export function GatewayPage({ name }: { name: string }) {
  const result = useRead("gateways/detail", { name });
  const [labelling, setLabelling] = useState<Gateway>();
  const admin = useAdmin();
  const revoke = async () => {
    const effect = "Once it hears of this, it refuses every tool call. Its ledger is kept. This cannot be undone.";
    if (!(await confirmed(`Revoke ${name}?`, effect, "Revoke"))) return;
    await change("gateways/revoke", { name });
    notify(`Revoked ${name}`);
  };
  const actions = (
    <>
      <a class="button quiet" href={to("gateways")}>
        <Icon path={icons.back} />
        All gateways
      </a>
      {admin && result.data && isMember(result.data) && (
        <>
          <Button onClick={() => setLabelling(result.data)}>Edit labels</Button>
          <Button kind="danger" onClick={revoke}>
            Revoke
          </Button>
        </>
      )}
    </>
  );
  return (
    <Page title={name} actions={actions}>
      <Await result={result}>
        {(gateway) => (
          <>
            {advice[gateway.state] && (
              <Notice tone="warn">
                <Prose text={advice[gateway.state]} />
              </Notice>
            )}
            {gateway.refused && (
              <Notice tone="bad">
                It refused the newest policy: <Said text={gateway.refused} />
              </Notice>
            )}
            <Standing gateway={gateway} reportedAt={gateway.reportedAt} />
            {gateway.report ? (
              <Reported report={gateway.report} />
            ) : (
              <Empty title="It has sent no report">A gateway reports its plugins, findings and settings once it runs.</Empty>
            )}
          </>
        )}
      </Await>
      {labelling && <LabelsDialog gateway={labelling} onClose={() => setLabelling(undefined)} />}
    </Page>
  );
}

function Standing({ gateway, reportedAt }: { gateway: Gateway; reportedAt?: string }) {
  const { ledger } = gateway;
  const link = (page: string, text: string) => (
    <a class="button quiet" href={to(page, { gateway: gateway.name })}>
      {text}
    </a>
  );
  const withdrawn = <a href={to("ledger", { gateway: gateway.name, kind: "withdrawn" })}>see what was withdrawn</a>;
  return (
    <div class="columns even">
      <Card title="Status" actions={[link("alerts", "Alerts"), isMember(gateway) && [link("grants", "Grants"), link("drift", "Drift")]]}>
        <div class="pad">
          <Facts
            rows={[
              ["State", <GatewayState state={gateway.state} />],
              ["Labels", Object.keys(gateway.labels).length > 0 ? <LabelList labels={gateway.labels} /> : "none"],
              ["Policy", <PolicyHeld gateway={gateway} />],
              ["Chela", gateway.version && <Said text={gateway.version} />],
              ["Last heard", [<Ago at={gateway.seenAt} />, gateway.address && `, from ${gateway.address}`]],
              ["Last report", <Ago at={reportedAt} />],
              ["Joined", [<Ago at={gateway.joinedAt} />, `, invited by ${gateway.invitedBy}`]],
            ]}
          />
        </div>
      </Card>
      <Card title="Ledger" actions={link("ledger", "Entries")}>
        <div class="pad">
          <Facts
            rows={[
              ["Held here", count(ledger.entries)],
              ["Yet to come", count(ledger.pending)],
              ["Signed through", ledger.signedThrough ? `entry ${count(ledger.signedThrough)}` : "no signature yet"],
              ["Forks or rewinds", ledger.branch > 1 ? [`${ledger.branch - 1}; `, withdrawn] : "none"],
              ["Last entry", ledger.cursor && <code>{ledger.cursor}</code>],
              ["Key", ledger.key && <code>{ledger.key}</code>],
            ]}
          />
        </div>
      </Card>
    </div>
  );
}

function Reported({ report: { findings, plugins, settings } }: { report: Report }) {
  const keys = Object.entries(settings ?? {});
  return (
    <div class="columns">
      <div class="stack">
        <Card title="Audit findings">
          {findings?.map(({ severity, title, checkId, suppressed }) => (
            <div class="item">
              <div class="grow">
                <Said text={title} />
                <p class="muted mono">
                  <Said text={checkId} />
                </p>
              </div>
              {suppressed && <Badge>suppressed</Badge>}
              <Badge tone={severity === "critical" ? "bad" : severity === "warn" ? "warn" : ""}>
                <Said text={severity.slice(0, 20)} />
              </Badge>
            </div>
          ))}
          {!findings?.length && <p class="empty">Its security audit found nothing.</p>}
        </Card>
        <Card title="Settings">
          {keys.length > 0 ? (
            <Table columns={["Key", "Value"]}>
              {keys.map((cells) => (
                <tr>
                  {cells.map((text) => (
                    <td class="mono verbatim">
                      <Said text={text} />
                    </td>
                  ))}
                </tr>
              ))}
            </Table>
          ) : (
            <p class="empty">It sets none of the keys that decide what is allowed.</p>
          )}
        </Card>
      </div>
      <Card title="Plugins">
        <Some of={(plugins ?? []).toSorted((a, b) => Number(a.origin === "bundled") - Number(b.origin === "bundled"))} step={12}>
          {(shown) => (
            <Table columns={["Plugin", "Version", "Origin and digest"]}>
              {shown.map(({ id, version, origin, digest }) => (
                <tr>
                  {[id, version, `${origin} ${digest ?? ""}`].map((text, i) => (
                    <td class={i ? "muted verbatim" : "short"}>
                      <Said text={text} />
                    </td>
                  ))}
                </tr>
              ))}
            </Table>
          )}
        </Some>
      </Card>
    </div>
  );
}

function LabelsDialog({ gateway: { name, labels }, onClose }: { gateway: Gateway; onClose: () => void }) {
  const save = async (text: string) => {
    const set = parseLabels(text);
    await change("gateways/label", { name, set, remove: Object.keys(labels).filter((key) => !Object.hasOwn(set, key)) });
  };
  return (
    <FormDialog title={`Labels of ${name}`} verb="Save" onClose={onClose} onSubmit={(field) => save(field("labels"))}>
      <LabelsField labels={labels} autofocus />
    </FormDialog>
  );
}
