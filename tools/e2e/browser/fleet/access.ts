import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { eventually, gateway, step } from "../harness";
import { fleet, gone, look, press, see, visit } from "./acts";

const stored = (page: Page) => page.evaluate(() => JSON.stringify([{ ...localStorage }, { ...sessionStorage }]));

async function statusWith(page: Page, token?: string | null): Promise<number> {
  assert.ok(token);
  return (await page.request.get(`${gateway.url}/api/v1/overview`, { headers: { Authorization: `Bearer ${token}` } })).status();
}

async function openLink(page: Page): Promise<void> {
  const { url } = await fleet<{ url: string }>("console");
  await page.goto(url);
  await see(page, "Connected");
  assert.doesNotMatch(page.url(), /token/);
  await eventually("the link is spent", async () => (await statusWith(page, url.split("#token=")[1])) === 401);
}

export async function signIn(page: Page) {
  const response = await page.goto(gateway.url);
  assert.match(response?.headers()["content-security-policy"] ?? "", /^default-src 'none'/);
  await page.locator("input:focus").waitFor();
  await page.keyboard.type((await fleet<{ token: string }>("invite", "--name", "spare", "--label", "env=test")).token);
  await page.keyboard.press("Enter");
  await see(page.getByRole("alert"), "does not know that token");
  await look(page, "signin");

  await openLink(page);
  for (const [name, text] of [
    ["Alerts", "Nothing needs your attention"],
    ["Policy", "Start from an example"],
    ["Ledger", "No decisions yet"],
    ["Grants", "No standing grants"],
    ["Drift", "No baseline is declared"],
    ["Gateways", "No gateway has joined yet"],
  ] as const) {
    await visit(page, name);
    await see(page, text);
    await look(page, `empty-${name.toLowerCase()}`);
  }
}

export async function readOnly(page: Page) {
  const { token } = await fleet<{ token: string }>("token", "create", "auditor");
  const session = await page.evaluate(() => localStorage.getItem("chela.fleet.session"));
  assert.equal(await statusWith(page, session), 200);
  await press(page, "Sign out");
  await eventually("the session has ended", async () => (await statusWith(page, session)) === 401);
  assert.equal(await stored(page), "[{},{}]");

  await page.getByLabel("token").fill(` ${token} `);
  await press(page, "Sign in");
  await see(page.getByRole("navigation"), "auditor");
  assert.ok(!(await stored(page)).includes(token), "the browser keeps the lasting token");

  // Each page has something that an admin could act on.
  await fleet("invite", "--name", "later");
  for (const [path, text, buttons] of [
    ["gateways", "later", /^$/],
    ["gateways?name=support-1", "Held here", /^Show more$/],
    ["alerts", "See withdrawn entries", /^(Open|All)$/],
    ["policy", "restores 1", /^(Test|View)$/],
    ["grants", "Granted by", /^$/],
    ["drift?view=baseline", "onlyTheseSettings", /^(Differences|Baseline)$/],
  ] as const) {
    await page.goto(`${gateway.url}/#/${path}`);
    await see(page.getByRole("main"), text);
    for (const name of await page.getByRole("main").getByRole("button").allInnerTexts()) assert.match(name.trim(), buttons, path);
    assert.equal(await page.getByRole("checkbox").count(), 0);
  }
  await visit(page, "Policy");
  await page.getByLabel("The policy").fill("rules: []");
  await press(page, "Test");
  await see(page, "It would have changed");
  await see(page, "Applying it takes an admin's token");

  // A revoked token ends its session, and the draft outlives that.
  await fleet("token", "revoke", "auditor");
  await page.reload();
  await see(page, "Your session has ended");
  await openLink(page);
  await visit(page, "Policy");
  assert.equal(await page.getByLabel("The policy").inputValue(), "rules: []");
}

export async function outage(page: Page) {
  await visit(page, "Gateways");
  await see(page, "support-1");
  await step("kill");
  await see(page.getByRole("alert"), "does not answer");
  await see(page, "Reconnecting");
  await see(page, "support-1");
  await look(page, "outage");
  await step("restart");
  await gone(page, "does not answer");
}
