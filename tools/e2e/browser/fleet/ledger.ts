import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import type { Page } from "playwright-core";
import { eventually, step } from "../harness";
import { confirm, dialog, look, press, row, see, visit } from "./acts";

async function exported(page: Page, format: string): Promise<string> {
  await press(page, "Export…");
  await dialog(page).getByRole("combobox").selectOption(format);
  const [download] = await Promise.all([page.waitForEvent("download"), confirm(page, "Download")]);
  return readFile(await download.path(), "utf8");
}

export async function ledger(page: Page) {
  await step("read", "support-1", "55");
  await step("say", "support-2", "read <b>bold</b>\u202e.txt");
  await step("say", "support-2", "read /etc/hostname");
  await step("say", "lab", "ls");
  for (const name of ["support-1", "support-2", "lab"]) await step("copied", name);

  await visit(page, "Ledger");
  const rows = page.locator("tbody tr");
  const counts = (count: number) => eventually(`there are ${count} rows`, async () => (await rows.count()) === count);
  await counts(50);
  await look(page, "ledger");
  const decisions = (await step("chela", "fleet", "ledger", "export")).match(/"kind":"(allowed|asked|denied)"/g) ?? [];
  await press(page, "Older");
  await counts(decisions.length - 50);
  await press(page, "Newer");
  await counts(50);

  // What a sender wrote stays text, and what would reorder it is spelled out.
  await page.getByLabel("Search arguments").fill("bold");
  await counts(1);
  await row(page, "<b>bold</b>\\u{202e}.txt").getByRole("button").press("Enter");
  await see(dialog(page).getByRole("group", { name: "Arguments" }), "<b>bold</b>\\u{202e}.txt");
  assert.equal(await page.locator("b").count(), 0);
  await look(page, "entry");
  await page.keyboard.press("Escape");
  assert.match(await exported(page, "csv"), /^[^\n]*gateway[^\n]*\n[^\n]*support-2[^\n]*bold[^\n]*\n$/);

  // The filters are in the address.
  await page.getByLabel("Search arguments").clear();
  await page.getByLabel("Gateway", { exact: true }).selectOption("lab");
  await press(page, "More filters");
  await page.getByLabel("Tool").fill("ls");
  await page.reload();
  await counts(1);
  await look(page, "ledger-filters");
  assert.match(await exported(page, "jsonl"), /^\{"gateway":"lab".*"tool":"ls".*\n$/);
  const chain = await exported(page, "chain");
  // The gateway may have signed a checkpoint since.
  assert.ok(chain.includes("note.txt") && (await step("run", "lab", "ledger", "export")).startsWith(chain));
  await page.getByLabel("Until").fill("2001-01-01T00:00");
  await page.getByRole("link", { name: "Clear the filters" }).click();
  await counts(50);
}
