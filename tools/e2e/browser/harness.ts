// Drives Chromium against the gateway that a Go test has started. See browse in ../browser_test.go.
import assert from "node:assert/strict";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium, type BrowserContextOptions, type Page } from "playwright-core";

function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run this through \`make e2e\``);
}

export const gateway = { url: setting("CHELA_URL"), token: setting("CHELA_TOKEN"), config: setting("CHELA_CONFIG") };

/** Ends a wait that will never succeed. It is no speed target. */
const patience = Number(process.env.PATIENCE_MS ?? 90_000);
const input = createInterface({ input: process.stdin });
const answers: AsyncIterator<string, undefined> = input[Symbol.asyncIterator]();

/** Runs a step of the Go test: "chela", "ask", "config" (the file's bytes), or one that the test gave. */
export async function step(name: string, ...args: string[]): Promise<string> {
  console.log(`step ${JSON.stringify([name, ...args])}`);
  const { value } = await answers.next();
  return JSON.parse(value ?? assert.fail(`the step ${name} failed`)) as string;
}

/** Waits until a condition holds. */
export async function eventually(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + patience;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await new Promise((resolve) => setTimeout(resolve, 25));
  }
}

/** Saves a picture of the page, if SHOTS names a folder. */
export async function screenshot(page: Page, name: string): Promise<void> {
  const folder = process.env.SHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), animations: "disabled" });
}

export interface Browser {
  /** Opens a tab, signs in and goes to a page, such as "chat" or "workboard". */
  open: (path: string) => Promise<Page>;
  /** Opens a tab that has loaded nothing. */
  blank: () => Promise<Page>;
  describeTabs: () => Promise<string[]>;
  closeTabs: () => Promise<unknown>;
  /** Uncaught errors, breaches of the content policy and requests to other hosts. Any that are left fail the test. */
  problems: string[];
}

/** Runs a script with a browser, which can reach nothing but loopback. */
export async function browse(script: (browser: Browser) => Promise<void>, options: BrowserContextOptions = {}): Promise<void> {
  const browser = await chromium.launch({
    executablePath: setting("CHROMIUM"),
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-first-run",
      "--disable-gpu",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en-GB", ...options });
  const problems: string[] = [];
  context.setDefaultTimeout(patience);
  context.on("weberror", (error) => problems.push(error.error().message));
  context.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) problems.push(message.text());
  });
  context.on("request", (request) => {
    if (!/^(data:|blob:|https?:\/\/127\.0\.0\.1:)/.test(request.url())) problems.push(`requested ${request.url()}`);
  });
  const blank = () => context.newPage();
  const open = async (path: string) => {
    const page = await blank();
    await page.goto(`${gateway.url}/${path}#token=${gateway.token}`);
    await page.getByText("Connected", { exact: true }).waitFor();
    return page;
  };
  const describeTabs = () =>
    Promise.all(context.pages().map(async (page) => `${page.url()} ${(await page.locator("body").innerText()).replace(/\s+/g, " ")}`));
  try {
    await script({ open, blank, problems, describeTabs, closeTabs: () => Promise.all(context.pages().map((page) => page.close())) });
    assert.deepEqual(problems, []);
  } catch (error) {
    console.error(await describeTabs(), problems);
    throw error;
  } finally {
    input.close();
    await browser.close();
  }
}
