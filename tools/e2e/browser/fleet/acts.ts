import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";
import { gone } from "../controlui/acts";
import { screenshot, step } from "../harness";

export { gone, press, see, visit } from "../controlui/acts";

export const dialog = (page: Page) => page.getByRole("dialog");
export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const row = (within: Page | Locator, text: string) => within.getByRole("row").filter({ hasText: text });

/** Runs `chela fleet` as the server's operator. */
export const fleet = async <Answer>(...args: string[]) => JSON.parse(await step("chela", "fleet", ...args, "--json")) as Answer;

/** Presses a dialog's button, and waits until that has closed it. */
export async function confirm(page: Page, name: string): Promise<void> {
  await dialog(page).getByRole("button", { name, exact: true }).click();
  await dialog(page).waitFor({ state: "detached" });
}

/** Checks that the page fits a phone. With SHOTS, it also saves it at that width, and in dark and light. */
export async function look(page: Page, name: string): Promise<void> {
  await gone(page, "Loading…");
  await page.setViewportSize({ width: 375, height: 800 });
  const spilling = await page
    .locator("html, main, dialog")
    .evaluateAll((boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.tagName));
  await screenshot(page, `${name}-phone`);
  assert.deepEqual(spilling, [], `${name} is wider than a phone`);
  await page.setViewportSize({ width: 1280, height: 800 });
  for (const colorScheme of process.env.SHOTS ? (["dark", "light"] as const) : []) {
    await page.emulateMedia({ colorScheme });
    await screenshot(page, `${name}-${colorScheme}`);
  }
}
