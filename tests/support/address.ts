/** Resolves to the URL that `child` prints after `label`. */
export function waitForPrintedUrl(child, label = "Viewer"): Promise<string> {
  return new Promise((resolve, reject) => {
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => {
        output += text;
        const [, address] = new RegExp(`${label}: (\\S+)\\n`).exec(output) ?? [];
        if (address) resolve(address);
      });
    child.nodeChildProcess.on("close", () => reject(new Error(`The command printed no address:\n${output}`)));
  });
}
