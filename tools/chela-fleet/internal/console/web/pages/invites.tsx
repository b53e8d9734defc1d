import { Ago, Await, Button, Card, Code, Dialog, notify, Table } from "chela/kit";
import { useState } from "preact/hooks";
import type { Invite } from "../api";
import { Choice, Field, Form, LabelsField, parseLabels } from "../forms";
import { day, fromNow, hour, LabelList } from "../parts";
import { change, useAdmin, useRead } from "../server";

const lives = [
  [day, "1 day"],
  [hour, "1 hour"],
  [7 * day, "7 days"],
] as const;

export function InviteDialog({ onClose }: { onClose: () => void }) {
  const [made, setMade] = useState<Invite & { token: string }>();
  const create = async (field: (name: string) => string) =>
    setMade(
      await change("invites", { name: field("name"), labels: parseLabels(field("labels")), expiresAt: fromNow(Number(field("life"))) }),
    );
  if (!made) {
    return (
      <Dialog title="Add a gateway" onClose={onClose}>
        <Form verb="Create a token" onSubmit={create} onCancel={onClose}>
          <Field label="Name" hint="If you leave it empty, the gateway chooses.">
            <input class="input" name="name" autocapitalize="off" autofocus />
          </Field>
          <LabelsField />
          <Field label="The token lasts">
            <Choice name="life" options={lives} />
          </Field>
        </Form>
      </Dialog>
    );
  }
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  return (
    <Dialog key="made" title="Run this on the gateway's host" onClose={onClose}>
      <Code language="Command" text={`chela fleet join '${server.replaceAll("'", "%27")}' ${made.token}`} />
      <p class="muted">
        The token is shown only now. It works once, and expires <Ago at={made.expiresAt} />. If the gateway reaches this server by another
        address, put that in the command.
      </p>
      <footer class="row end">
        <Button kind="primary" onClick={onClose}>
          Done
        </Button>
      </footer>
    </Dialog>
  );
}

export function Invites() {
  const result = useRead("invites");
  const admin = useAdmin();
  const revoke = async ({ id }: Invite) => {
    await change("invites/revoke", { ids: [id] });
    notify("The token no longer works");
  };
  if (!result.data?.items.length) return null;
  return (
    <Card title="Unused enrolment tokens">
      <Await result={result}>
        {({ items }) => (
          <Table columns={["For", "~Labels", "~Created by", "Expires", ""]}>
            {items.map((invite) => (
              <tr key={invite.id}>
                <td class="short">{invite.name || <span class="muted">any name</span>}</td>
                <td class="wide">
                  <LabelList labels={invite.labels} />
                </td>
                <td class="short muted wide">{invite.createdBy}</td>
                <td class="muted">
                  <Ago at={invite.expiresAt} />
                </td>
                <td class="right">{admin && <Button onClick={() => revoke(invite)}>Revoke</Button>}</td>
              </tr>
            ))}
          </Table>
        )}
      </Await>
    </Card>
  );
}
