// An empty Iggy server for one test, which can be killed and started again.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "./proxy.js";

/** @param {number} port */
async function awaitListening(port) {
  for (;; await sleep(50)) {
    const probe = connect(port, "127.0.0.1");
    if (await once(probe, "connect").then(() => true, () => false).finally(() => probe.destroy())) return;
  }
}

/**
 * It is the real one that IGGY_TEST_SERVER_09 names if that speaks the dialect, and otherwise a sandbox, which a kill empties.
 * @param {import("node:test").TestContext} t
 * @param {string} dialect
 */
export async function startServer(t, dialect) {
  const real = dialect === "0.9" ? process.env.IGGY_TEST_SERVER_09 : undefined;
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const cwd = await mkdtemp(join(tmpdir(), "iggy"));
  const env = {
    IGGY_ROOT_USERNAME: "iggy", IGGY_ROOT_PASSWORD: "iggy", IGGY_TCP_ADDRESS: address, IGGY_SYSTEM_SHARDING_CPU_ALLOCATION: "all",
    IGGY_HTTP_ENABLED: "false", IGGY_QUIC_ENABLED: "false", IGGY_WEBSOCKET_ENABLED: "false",
  };
  let kill = async () => {};

  async function start() {
    const child = spawn(real ?? String(process.env.GATEWAY), real ? [] : ["sandbox", "--listen", address, "--dialect", dialect], { cwd, env, stdio: "ignore" });
    const closed = once(child, "close");
    kill = async () => {
      child.kill("SIGKILL");
      await closed;
    };
    await awaitListening(port);
  }

  t.after(async () => {
    await kill();
    await rm(cwd, { recursive: true });
  });
  await start();
  return { address, keepsData: real !== undefined, start, kill: () => kill() };
}
