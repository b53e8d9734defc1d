import { Await, Card, Empty, moment, Page, Table } from "chela/kit";
import { Said, usePaging } from "../parts";
import { useRead } from "../server";

export function History() {
  const { cursor, controls } = usePaging<number>();
  const result = useRead("history", { before: cursor, limit: 50 });
  const next = result.data?.more ? result.data.items.at(-1)?.id : undefined;
  return (
    <Page title="History" summary="Every change to the fleet, and who made it.">
      <Card title="Changes" actions={controls(next, result.stale)}>
        <Await result={result}>
          {({ items }) =>
            items.length > 0 ? (
              <Table columns={["~Time", "~By", "Action", "Detail"]}>
                {items.map(({ id, at, by, action, target, detail }) => (
                  <tr key={id}>
                    <td class="nowrap muted wide">{moment(at)}</td>
                    <td class="short wide">{by}</td>
                    <td>
                      <code>{action}</code>
                      <p class="muted small verbatim narrow">
                        {by}, {moment(at)}
                      </p>
                    </td>
                    <td class="verbatim spare">
                      <Said text={target} />{" "}
                      <span class="muted">
                        <Said text={detail} />
                      </span>
                    </td>
                  </tr>
                ))}
              </Table>
            ) : (
              <Empty title="Nothing has changed yet">Enrolments, policies, revocations and exports are listed here.</Empty>
            )
          }
        </Await>
      </Card>
    </Page>
  );
}
