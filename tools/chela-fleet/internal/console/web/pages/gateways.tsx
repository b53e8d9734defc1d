import { Ago, Await, Badge, Button, Card, compact, Empty, icons, Page, Search, Table } from "chela/kit";
import { useState } from "preact/hooks";
import type { Gateway } from "../api";
import { count, Facet, GatewayLink, GatewayState, isMember, LabelList, NoMatch, pairs, Said, Some, Tile } from "../parts";
import { setQuery, to, useQuery } from "../router";
import { useAdmin, useFleet, useRead } from "../server";
import { GatewayPage, PolicyHeld } from "./gateway";
import { InviteDialog, Invites } from "./invites";

export function Gateways() {
  const { name } = useQuery();
  return name ? <GatewayPage key={name} name={name} /> : <AllGateways />;
}

function AllGateways() {
  const [fleet, admin] = [useFleet(), useAdmin()];
  const { text = "", label, status } = useQuery();
  const result = useRead("gateways");
  const [inviting, setInviting] = useState(false);
  const all = result.data?.items ?? [];
  const behind = (gateway: Gateway) => isMember(gateway) && gateway.policyVersion !== fleet.policyVersion;
  const found = all
    .filter((gateway) => `${gateway.name} ${gateway.address} ${gateway.version}`.toLowerCase().includes(text.trim().toLowerCase()))
    .filter((gateway) => !label || pairs(gateway.labels).includes(label))
    .filter((gateway) => !status || (status === "behind" ? behind(gateway) : gateway.state === status))
    .sort((a, b) => Number(isMember(b)) - Number(isMember(a)));
  const invite = admin && (
    <Button kind="primary" icon={icons.plus} onClick={() => setInviting(true)}>
      Add a gateway
    </Button>
  );
  return (
    <Page title="Gateways" summary="Every gateway that has joined this fleet." actions={invite}>
      {all.length > 0 && (
        <>
          <Summary />
          <div class="row filters" role="search">
            <Search label="Search names, addresses and versions" value={text} onInput={(text) => setQuery({ text })} />
            <Facet name="label" label="Label" values={all.flatMap(({ labels }) => pairs(labels))} />
            <Facet name="status" label="Status" values={["online", "silent", "behind", "revoked", "left"]} />
          </div>
        </>
      )}
      <Card title="Members">
        <Await result={result}>
          {() =>
            found.length > 0 ? (
              <Some of={found}>
                {(gateways) => (
                  <Table columns={["Name", "Status", "~Labels", "Policy", "~Chela", "~Entries", "~Last heard"]}>{gateways.map(row)}</Table>
                )}
              </Some>
            ) : all.length > 0 ? (
              <NoMatch noun="gateway" />
            ) : (
              <Empty title="No gateway has joined yet">
                {admin ? "Choose Add a gateway to get a one-time token" : "Ask an admin for a one-time token"}, then run{" "}
                <code class="nowrap">chela fleet join</code> with it on the gateway's host.
              </Empty>
            )
          }
        </Await>
      </Card>
      {!result.error && <Invites />}
      {inviting && <InviteDialog onClose={() => setInviting(false)} />}
    </Page>
  );
}

function row(gateway: Gateway) {
  return (
    <tr key={gateway.name}>
      <td class="short">
        <GatewayLink name={gateway.name} />
      </td>
      <td>
        <GatewayState state={gateway.state} />
      </td>
      <td class="wide">
        <LabelList labels={gateway.labels} />
      </td>
      <td class="nowrap">
        <PolicyHeld gateway={gateway} />
      </td>
      <td class="short muted wide">
        <Said text={gateway.version} />
      </td>
      <td class="nowrap wide">
        {count(gateway.ledger.entries)}{" "}
        {gateway.ledger.pending > 0 && isMember(gateway) && <Badge>{compact(gateway.ledger.pending)} to come</Badge>}
      </td>
      <td class="muted wide">
        <Ago at={gateway.seenAt} />
      </td>
    </tr>
  );
}

function Summary() {
  const { gateways, silent, behind, drifted, openAlerts, grants, entries } = useFleet();
  const online = `${count(gateways - silent)} of ${count(gateways)}`;
  return (
    <div class="tiles">
      <Tile label="Online" value={online} tone={silent ? "warn" : ""} href={to("gateways", { status: silent ? "silent" : "" })} />
      <Tile label="Open alerts" value={count(openAlerts)} tone={openAlerts ? "bad" : ""} href={to("alerts")} />
      <Tile label="Behind on policy" value={count(behind)} tone={behind ? "warn" : ""} href={to("gateways", { status: "behind" })} />
      <Tile label="Drifted" value={count(drifted)} tone={drifted ? "warn" : ""} href={to("drift")} />
      <Tile label="Standing grants" value={count(grants)} href={to("grants")} />
      <Tile label="Ledger entries" value={compact(entries)} href={to("ledger")} />
    </div>
  );
}
