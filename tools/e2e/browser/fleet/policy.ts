import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { step } from "../harness";
import { card, confirm, dialog, look, press, row, see, visit } from "./acts";

const first = `maxOffline: 24h
rules:
  # Logs may hold customers' data.
  - id: no-logs
    when: tool == "read" && args.path endsWith ".log"
    action: block
    reason: logs are private
`;
const added = `  - id: no-notes-in-prod
    when: labels.env == "prod" && tool == "read" && args.path == "note.txt"
    action: block
    reason: notes are private
`;

export async function policy(page: Page) {
  await visit(page, "Policy");
  const editor = page.getByLabel("The policy");
  await press(page, "Start from an example");
  await press(page, "Test");
  await see(page, "It would have changed 0 of");

  await editor.fill(first.replace("tool ==", "tol =="));
  await press(page, "Test");
  await see(page.getByRole("alert"), "tol");
  await page.locator(".marked").waitFor();
  await look(page, "policy-fault");
  await editor.fill(first);
  await editor.press("ControlOrMeta+s");
  await see(dialog(page), "You have not tested this draft");
  await page.keyboard.type("Keep logs private\n");
  await see(row(card(page, "Versions"), "Keep logs private"), "current");

  // Another admin publishes while a draft is open, and neither change is lost.
  await editor.fill(first + added);
  await step("apply", first.replace("24h", "12h"));
  await page.reload();
  await see(page, "published version 2");
  assert.ok(await page.getByRole("button", { name: "Apply…" }).isDisabled());
  await look(page, "policy-conflict");
  await press(page, "Merge it into my draft");
  await page.getByText("published version 2").waitFor({ state: "hidden" });
  assert.equal(await editor.inputValue(), first.replace("24h", "12h") + added);

  await press(page, "Test");
  await see(card(page, "Test results"), "57 Newly blocked");
  await look(page, "policy-test");
  await press(page, "Apply…");
  await see(dialog(page), "It will bind 3 gateways. It would have changed 57 of");
  await dialog(page).getByLabel("Note").fill("Keep notes private in production");
  await look(page, "policy-apply");
  await confirm(page, "Apply");
  await step("answers", "support-1", "notes are private");
  await step("answers", "lab", "hello");

  await press(page, "View version 3");
  await see(dialog(page).getByRole("group", { name: "Changes" }), "+  - id: no-notes-in-prod");
  await look(page, "policy-version");
  await page.keyboard.press("Escape");
  await press(page, "Roll back to version 1");
  await confirm(page, "Roll back");
  await card(page, "Version 4").waitFor();
  assert.equal(await editor.inputValue(), first);
  await step("answers", "support-1", "hello");
  await page.reload();
  await see(page, "restores 1");
  await look(page, "policy");
}
