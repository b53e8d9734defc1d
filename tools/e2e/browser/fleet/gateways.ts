import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { eventually, step } from "../harness";
import { card, confirm, dialog, gone, look, press, row, see, visit } from "./acts";

export async function enrol(page: Page) {
  await press(row(page, "spare"), "Revoke");
  await gone(page, "Unused enrolment tokens");
  for (const [name, labels] of [
    ["support-1", "env=prod, team=support"],
    ["support-2", "env=prod team=support"],
    ["lab", "env=test, temporary=yes"],
  ] as const) {
    // By keyboard alone.
    await page.getByRole("button", { name: "Add a gateway" }).press("Enter");
    await dialog(page).locator("input:focus").waitFor();
    await page.keyboard.type(name);
    await page.keyboard.press("Tab");
    if (name === "lab") {
      await page.keyboard.type("test\n");
      await see(dialog(page), '"test" is not a label');
      await look(page, "invite");
      await page.keyboard.press("ControlOrMeta+a");
    }
    await page.keyboard.type(`${labels}\n`);
    const command = await dialog(page).getByLabel("Command").innerText();
    if (name === "lab") await look(page, "invite-made");
    await page.keyboard.press("Escape");
    await page.getByRole("button", { name: "Add a gateway" }).and(page.locator(":focus")).waitFor();
    assert.match(await step("run", name, ...command.replaceAll("'", "").split(" ").slice(1)), new RegExp(`Joined as ${name}`));
    await step("answers", name, "hello");
  }
  await see(row(card(page, "Members"), "lab"), "online");
  await page.getByLabel("Label", { exact: true }).selectOption("env=test");
  await gone(page, "support-1");
  await page.getByRole("link", { name: "lab", exact: true }).click();
  await press(page, "Edit labels");
  await dialog(page).getByLabel("Labels").fill("env=test, team=research");
  await confirm(page, "Save");
  await see(page, "team=research");
  await gone(page, "temporary=yes");
  await eventually("the gateway has its labels", async () => (await step("run", "lab", "fleet", "status")).includes("team=research"));
  await see(page, "Audit findings");
  await look(page, "gateway");
}

export async function drift(page: Page) {
  await step("run", "lab", "config", "set", "tools.exec.security", "full");
  await visit(page, "Drift");
  await page.getByRole("link", { name: "Declare one" }).click();
  await press(page, "Copy from a gateway…");
  await dialog(page).getByRole("combobox").selectOption("support-1");
  await confirm(page, "Copy");
  await look(page, "baseline");
  await press(page, "Apply…");
  await confirm(page, "Apply");
  await press(page, "Differences");
  await see(page.getByRole("article", { name: "support-2" }), "matches");
  await row(page.getByRole("article", { name: "lab" }), "tools.exec.security")
    .filter({ hasText: /"allowlist".*"full"/ })
    .waitFor();
  await look(page, "drift");
}

export async function grants(page: Page) {
  await step("grant", "support-1", "exec mkdir -p reports/weekly");
  await step("grant", "support-1", "exec df -h");
  await step("grant", "support-2", "exec du -sh .");
  await step("grant", "support-2", "exec date -u");
  const grant = (text: string) => page.getByRole("article").filter({ hasText: text });
  const held = (name: string) => step("run", name, "approvals", "grants", "list");
  await visit(page, "Grants");
  await see(grant("date -u"), "webchat:operator");
  await page.getByText("date -u", { exact: true }).waitFor();
  await press(grant("mkdir"), "Expire…");
  await dialog(page).getByRole("combobox").selectOption("7 days");
  await confirm(page, "Expire");
  await see(grant("mkdir"), "expires in 7 d");
  assert.match(await held("support-1"), /expires 20/);

  await grant("df -h").getByRole("checkbox").check();
  await grant("du -sh").getByRole("checkbox").check();
  await look(page, "grants");
  await press(page, "Revoke 2…");
  await look(page, "grants-revoke");
  await confirm(page, "Revoke");
  await gone(page, "df -h");
  await gone(page, "du -sh");
  assert.deepEqual(`${await held("support-1")}${await held("support-2")}`.match(/mkdir -p|df -h|du -sh|date -u/g), ["mkdir -p", "date -u"]);
  await page.getByLabel("Last use").selectOption("Unused for 7 days");
  await see(page, "No grant matches");
}

export async function alerts(page: Page) {
  await step("say", "lab", "read payroll.csv");
  await step("copied", "lab");
  await step("rewind", "lab");
  await visit(page, "Alerts");
  await see(page.getByRole("article"), /Ledger rew/);
  await look(page, "alerts");
  await page.getByRole("link", { name: "See withdrawn entries" }).first().click();
  await eventually("the withdrawn entry is listed", async () => {
    await press(page, "Refresh");
    return (await row(page, "payroll.csv").filter({ hasText: "withdrawn" }).count()) > 0;
  });
  await look(page, "ledger-withdrawn");
}

export async function revoke(page: Page) {
  await see(page, "3 of 3");
  await look(page, "gateways");
  await page.getByRole("link", { name: "lab", exact: true }).click();
  await press(page, "Revoke");
  await confirm(page, "Revoke");
  await see(page, "This gateway was revoked");
  await step("answers", "lab", "revoked from its fleet");

  await page.setViewportSize({ width: 375, height: 800 });
  await press(page, "Menu");
  await page.getByLabel("Theme").selectOption("dark");
  await page.locator("html[data-theme=dark]").waitFor();
  await page.getByLabel("Theme").selectOption("system");
  await look(page, "menu");
  await visit(page, "Alerts");
  await press(page, "All");
  await press(page.getByRole("article", { name: /Ledger rew/ }).first(), "Acknowledge");
  await see(page, "Acknowledged by admin");
  await visit(page, "History");
  await see(row(page, "gateway.revoke"), "lab");
  await look(page, "history");
}
