// Runs bin/braid and Chromium for a test, and ends them with it.
import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { type TestContext, after } from "node:test";

import { type Browser, type Page, chromium } from "playwright-core";

const binary = join(import.meta.dirname, "../../bin/braid");
/** Bounds every wait. It is generous, because no test measures speed. */
const patienceMs = 60_000;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(BRAID|OTEL)_/.test(name)));

/** The processes of one test, with a directory for their files. */
export class Cluster {
  /** The first process's. */
  address = "";
  #dir = mkdtempSync(join(tmpdir(), "braid-console-"));
  #running: ChildProcess[] = [];

  constructor(t: TestContext) {
    t.after(async () => {
      await Promise.all(this.#running.map(kill));
      rmSync(this.#dir, { recursive: true });
    });
  }

  /** Starts `braid dev` or `braid serve` on a free port, and waits until it listens. */
  async start(...args: string[]): Promise<ChildProcess> {
    const address = await freeAddress();
    this.address ||= address;
    const child = spawn(binary, [...args, "--listen", address, "--data", `data-${this.#running.length}`], { cwd: this.#dir, env });
    this.#running.push(child);
    await new Promise<void>((resolve, reject) => {
      let log = "";
      const read = (chunk: Buffer): void => {
        log += String(chunk);
        if (log.includes(address)) resolve();
      };
      child.stdout.on("data", read);
      child.stderr.on("data", read);
      child.on("error", reject).on("exit", () => reject(new Error(`braid ${args.join(" ")} exited:\n${log}`)));
    });
    return child;
  }

  /** Runs a command that has to succeed, and returns its output. Its words are split at spaces. */
  run(command: string, input: string | Buffer = ""): string {
    const options = { cwd: this.#dir, env: { ...env, BRAID_ADDR: this.address }, input, timeout: patienceMs, stdio: "pipe" } as const;
    return String(execFileSync(binary, command.split(" "), options)).trim();
  }

  /** Calls a procedure of braid.log.v1 that has to succeed. */
  async call(procedure: string, request: object): Promise<void> {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
    const response = await fetch(`http://${this.address}/braid.log.v1.${procedure}`, post);
    assert.ok(response.ok, await response.text());
  }
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.kill("SIGKILL")) await once(child, "exit");
}

async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

let browser: Browser | undefined;
after(() => browser?.close());

function findChromium(): string {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((dir) => join(dir, "chromium"));
  return process.env.CHROMIUM ?? onPath.find(existsSync) ?? assert.fail("put chromium on PATH, or name it in CHROMIUM");
}

/** Hands a blank tab to visit, and then fails if a script threw, broke the policy or called another origin. */
export async function browse(origin: string, visit: (page: Page) => Promise<void>): Promise<void> {
  // Chromium refuses to run as root inside its sandbox.
  browser ??= await chromium.launch({ executablePath: findChromium(), chromiumSandbox: process.getuid?.() !== 0 });
  const page = await browser.newPage({ baseURL: origin, viewport: { width: 1280, height: 900 }, ignoreHTTPSErrors: true });
  page.setDefaultTimeout(patienceMs);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("request", (request) => request.url().startsWith(`${origin}/`) || faults.push(request.url()));
  page.on("console", (message) => {
    // The browser also logs each call that the node refuses, which the page handles.
    if (message.type() === "error" && !message.location().url.includes("/braid.")) faults.push(message.text());
  });
  try {
    await visit(page);
    assert.deepEqual(faults, []);
  } catch (cause) {
    throw new Error(`${faults.join("\n")}\nThe page says:\n${await page.innerText("body")}`, { cause });
  } finally {
    await page.close();
  }
}

/** Waits until an element that matches selector holds the text. */
export async function see(page: Page, selector: string, hasText: string | RegExp): Promise<void> {
  await page.locator(selector, { hasText }).first().waitFor();
}

/** Answers a procedure in the node's place, for states that are too brief or too costly to bring about. */
export async function answer(page: Page, procedure: string, json: object): Promise<void> {
  await page.route(`**/braid.${procedure}`, (route) => route.fulfill({ json }));
}
