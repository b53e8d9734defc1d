import assert from "node:assert/strict";
import { browse, eventually, screenshot, step } from "./harness";

type Tapped = typeof window & { stream: WebSocket };

// The stage is black around a window that is white.
const centreIsWhite = () => {
  const canvas = document.querySelector("canvas");
  return canvas?.width === 1440 && canvas.getContext("2d")!.getImageData(720, 450, 1, 1).data[0]! > 200;
};

await browse(async ({ open }) => {
  const worker = await step("worker");
  const page = await open("chat");
  const status = (text: string) => page.getByRole("status").getByText(text, { exact: true }).waitFor();
  await page.evaluate(`WebSocket = new Proxy(WebSocket, { construct: (Real, [url]) => (window.stream = new Real(url)) })`);
  const link = page.getByRole("link", { name: "Desktop" });
  await link.click();
  await status("Watching");
  assert.deepEqual(await page.getByLabel("Machine").locator("option").allInnerTexts(), [`${worker} (box)`]);
  await page.waitForFunction(centreIsWhite);
  await page.getByRole("button", { name: "Take control" }).click();
  await status("In control");
  await page.getByRole("application").locator("canvas").click();
  await page.keyboard.type("far");
  await eventually("the keys arrive", async () => (await step("typed")) === "far");
  await screenshot(page, "worker-desktop");

  await step("chela", "labs", "off", "cloud-worker-desktop");
  await link.waitFor({ state: "detached" });
  await page.waitForFunction(() => (window as Tapped).stream.readyState === WebSocket.CLOSED);
  assert.match(await step("chela", "workers", "status", worker), /attached/);
  assert.match(await step("ask", "process action=list"), /still running/);

  await step("chela", "labs", "on", "cloud-worker-desktop");
  await link.click();
  await status("Watching");
  await page.waitForFunction(centreIsWhite);
  await step("chela", "workers", "destroy", worker);
  await status("Not connected");
});
