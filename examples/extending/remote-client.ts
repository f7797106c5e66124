// A client for --agent remote. Usage: node remote-client.ts 'ws://127.0.0.1:PORT/instances?token=...'
import { on, once } from "node:events";

/** Placeholder for your agent. It trains the demo's models. */
function chooseAction({ type, instruction = "" }: { type: string; instruction?: string }): object {
  const [, model, dataset, epochs, lr] =
    /Train the (\w+).*? on the (\w+) dataset for (\d+) epochs.*? of (\d+\.\d+)/.exec(instruction) ?? [];
  if (type !== "task" || !model) return { action: "finish" };
  const train = `python train.py --model ${model} --dataset ${dataset} --epochs ${epochs} --lr ${lr}`;
  return { action: "run", args: { command: `echo '${train}' > run.sh && bash run.sh` } };
}

function connectSocket(url: string): WebSocket {
  const socket = new WebSocket(url);
  socket.addEventListener("error", () => {
    throw new Error("The connection failed. Check the address and its token.");
  });
  return socket;
}

async function runInstance(url: string): Promise<void> {
  const socket = connectSocket(url);
  for await (const [{ data }] of on(socket, "message", { close: ["close"] })) {
    const message = JSON.parse(data);
    if (message.type !== "end") socket.send(JSON.stringify(chooseAction(message)));
  }
}

const runSocket = connectSocket(process.argv[2] ?? "");
const offers = on(runSocket, "message", { close: ["close"] });
await once(runSocket, "open");
runSocket.send(JSON.stringify({ type: "next" }));
for await (const [{ data }] of offers) {
  const offer = JSON.parse(data);
  if (offer.type === "end") break;
  await runInstance(offer.url);
  runSocket.send(JSON.stringify({ type: "next" }));
}
