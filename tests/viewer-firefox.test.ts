import { once } from "node:events";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { findBrowser } from "./support/browser.ts";
import { createTemporaryDirectory } from "./support/proctor.ts";
import { writeSavedMatrix } from "./support/saved-runs.ts";
import { exportHtmlAsUrl } from "./support/viewer.ts";

/**
 * Opens `url` in the system's Firefox, and returns a function that evaluates an expression there. It speaks WebDriver BiDi
 * directly, because Playwright sends commands that Firefox ESR lacks.
 */
async function openInFirefox(url) {
  const profile = createTemporaryDirectory();
  const args = ["--headless", "--profile", profile, "--remote-debugging-port", "0"];
  const firefox = execa(findBrowser("firefox-esr", "PROCTOR_TEST_FIREFOX"), args, {
    env: { HOME: profile },
    reject: false,
  });
  onTestFinished(async () => {
    firefox.kill();
    await firefox;
  });
  let log = "";
  firefox.stderr.on("data", (text) => (log += text));
  await expect.poll(() => log).toMatch(/ws:\/\/\S+\n/);
  const socket = new WebSocket(`${/ws:\/\/\S+/.exec(log)[0]}/session`);
  await once(socket, "open");
  // Commands are sent one at a time and no event is subscribed, so the next message is the response.
  const sendCommand = async (method, params) => {
    socket.send(JSON.stringify({ id: 1, method, params }));
    const response = JSON.parse((await once(socket, "message"))[0].data);
    if (response.type !== "success") throw new Error(`${method} failed: ${response.message}`);
    return response.result;
  };
  await sendCommand("session.new", { capabilities: {} });
  const { context } = await sendCommand("browsingContext.create", { type: "tab" });
  await sendCommand("browsingContext.navigate", { context, url, wait: "complete" });
  return async (expression) => {
    const response = await sendCommand("script.evaluate", { expression, target: { context }, awaitPromise: false });
    if (response.type !== "success") throw new Error(response.exceptionDetails.text);
    return response.result.value;
  };
}

test("in Firefox, an export of several runs shows their table, plots, records and analysis", async () => {
  const evaluate = await openInFirefox(await exportHtmlAsUrl(writeSavedMatrix()));
  const expectText = (selector) =>
    expect.poll(() =>
      evaluate(`[...document.querySelectorAll("${selector}")].map((node) => node.textContent).join("|")`),
    );
  await expectText(".matrix th[scope=row]").toBe("large|small");
  await expectText(".plot .point").toBe("1|2|1");
  await evaluate(`document.querySelector(".matrix a").click()`);
  await expectText(".score .figure").toBe("75.0%3 of 4");
  await evaluate(`document.querySelector(".tabs a:last-child").click()`);
  await expectText(".title p").toBe("4 records: 1 failed and 3 passed on success.");
  await evaluate(`location.hash = location.hash.replace("analysis", "instances?text=saw+t2")`);
  await expectText(".row b").toBe("t2");
  await expectText(".step .output mark").toBe("saw t2");
});
