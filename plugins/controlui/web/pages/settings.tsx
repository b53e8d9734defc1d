import { Await, Badge, Button, Card, Facts, Notice, Page, Segments, setTheme, Status, Switch, theme, useStore } from "chela/kit";
import { gateway, signOut, useMethod } from "../connection";
import { navigate, route } from "../router";

interface Lab {
  name: string;
  title: string;
  summary: string;
  key: string;
  effect: string;
  enabled: boolean;
  switch?: object;
  absent?: boolean;
}

interface Agent {
  id: string;
  decisionModel?: string;
  eligible: boolean;
}

const sections = [
  ["", "General"],
  ["labs", "Labs"],
] as const;
const themes = [
  ["system", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
] as const;

export function Settings() {
  const section = useStore(route).path === "labs" ? "labs" : "";
  const tabs = <Segments label="Section" value={section} options={sections} onChange={(to) => navigate(`settings/${to}`)} />;
  return section === "labs" ? (
    <Page
      title="Settings"
      summary="Experiments may change shape. Prefer a stable setting where there is one, and try small first."
      actions={tabs}
    >
      <Labs />
    </Page>
  ) : (
    <Page title="Settings" summary="How this browser shows the console." actions={tabs}>
      <General />
    </Page>
  );
}

function General() {
  return (
    <>
      <Card title="This browser">
        <div class="item">
          <span class="grow">Theme</span>
          <Segments<string> label="Theme" value={useStore(theme)} options={themes} onChange={setTheme} />
        </div>
        {gateway.hello?.snapshot.authMode !== "none" && (
          <div class="item">
            <div class="grow">
              Signed in as the operator
              <p class="muted small">To sign every browser out, change the gateway's token or password.</p>
            </div>
            <Button onClick={signOut}>Sign out</Button>
          </div>
        )}
      </Card>
      <Card title="Keys">
        <div class="pad">
          <Facts
            rows={[
              ["Ctrl K or ⌘ K", "Go to a page or a session"],
              ["Enter", "Send the message; with Shift, start a new line"],
              ["Esc", "Stop the turn, from the message box"],
              ["Ctrl S or ⌘ S", "Save the config, from its editor"],
              ["← →", "Read a chart bar by bar"],
            ]}
          />
        </div>
      </Card>
    </>
  );
}

function Labs() {
  const refresh = { on: ["config.changed"] };
  const result = useMethod<{ labs: Lab[]; agents: Agent[] }>("labs.list", {}, refresh);
  const config = useMethod<{ hash: string; appliedConfigHash?: string }>("config.get", {}, refresh).data;
  const turn = ({ name }: Lab, enabled: boolean) => gateway.request("labs.set", { name, enabled }).then(result.reload);
  return (
    <Card title="Labs" actions={<span class="muted small">A switch edits the config file at once</span>}>
      {config?.appliedConfigHash && config.appliedConfigHash !== config.hash && (
        <Notice tone="warn">
          The file differs from the config in force. See <a href="config">Config</a> for problems, or restart the gateway.
        </Notice>
      )}
      <Await result={result}>
        {({ labs, agents }) =>
          labs
            .filter((lab) => lab.switch)
            .map((lab) => (
              <div key={lab.name} class="item">
                <div class="grow lab">
                  <h3 class="row">
                    {lab.title} <Badge>experimental</Badge>
                    {lab.absent && <Badge tone="warn">not in this version</Badge>}
                  </h3>
                  <p>{lab.summary}.</p>
                  <p class="muted small">
                    <code>{lab.key}</code> ·{" "}
                    {lab.absent ? "saved, but with no effect here" : `takes effect ${lab.effect.replace(/^next/, "from the next")}`}
                  </p>
                  {lab.name === "decision-assistance" && <Eligibility agents={agents} />}
                </div>
                <Switch label={lab.title} on={lab.enabled} onChange={(on) => turn(lab, on)} />
              </div>
            ))
        }
      </Await>
    </Card>
  );
}

function Eligibility({ agents }: { agents: Agent[] }) {
  return (
    <div class="eligibility small" role="group" aria-label="Eligible agents">
      {agents.map(({ id, decisionModel, eligible }) => (
        <p>
          <Status tone={eligible ? "good" : ""}>
            <strong>{id}</strong>
          </Status>{" "}
          {eligible
            ? `is eligible, with ${decisionModel}`
            : decisionModel
              ? `will be eligible once this is on, with ${decisionModel}`
              : ["is not eligible: give it a ", <code>decisionModel</code>]}
        </p>
      ))}
      <p class="muted">A hosted Decision model sees each request and the last exchanges, and may bill for it.</p>
    </div>
  );
}
