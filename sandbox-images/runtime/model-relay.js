// Listens on the sandbox's loopback, and carries each connection over stdin and stdout to Proctor's model proxy.
// orchestrator/sandbox/network/channels.ts defines the frames. The argument is the port, or 0 for any.
const { createServer } = require("node:net");

const [READY, OPEN, DATA, END, CLOSE, CREDIT] = [0, 1, 2, 3, 4, 5];
const HEADER_BYTES = 9;
const WINDOW_BYTES = 2 ** 20;
const MAX_PAYLOAD_BYTES = 2 ** 16;
const channels = new Map();
let nextChannelId = 1;

function sendFrame(kind, channelId, payload = Buffer.alloc(0)) {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt8(kind);
  header.writeUInt32BE(channelId, 1);
  header.writeUInt32BE(payload.length, 5);
  process.stdout.write(Buffer.concat([header, payload]));
}

function serveConnection(socket) {
  const channelId = nextChannelId++;
  const channel = { socket, credit: WINDOW_BYTES };
  channels.set(channelId, channel);
  sendFrame(OPEN, channelId);
  socket.setNoDelay(true);
  socket.on("data", (chunk) => {
    for (let offset = 0; offset < chunk.length; offset += MAX_PAYLOAD_BYTES)
      sendFrame(DATA, channelId, chunk.subarray(offset, offset + MAX_PAYLOAD_BYTES));
    channel.credit -= chunk.length;
    if (channel.credit <= 0) socket.pause();
  });
  socket.on("error", () => {});
  socket.on("close", () => channels.delete(channelId) && sendFrame(CLOSE, channelId));
}

function handleFrame(kind, channelId, payload) {
  const channel = channels.get(channelId);
  if (!channel) return;
  if (kind === DATA) {
    const credit = Buffer.alloc(4);
    credit.writeUInt32BE(payload.length);
    channel.socket.write(payload, () => sendFrame(CREDIT, channelId, credit));
  } else if (kind === CREDIT) {
    channel.credit += payload.readUInt32BE();
    if (channel.credit > 0) channel.socket.resume();
  } else if (kind === END || kind === CLOSE) channel.socket.end();
}

let pendingBytes = Buffer.alloc(0);
process.stdin.on("data", (chunk) => {
  pendingBytes = Buffer.concat([pendingBytes, chunk]);
  while (pendingBytes.length >= HEADER_BYTES) {
    const end = HEADER_BYTES + pendingBytes.readUInt32BE(5);
    if (pendingBytes.length < end) break;
    handleFrame(pendingBytes[0], pendingBytes.readUInt32BE(1), pendingBytes.subarray(HEADER_BYTES, end));
    pendingBytes = pendingBytes.subarray(end);
  }
});
process.stdin.on("end", () => process.exit());

const server = createServer(serveConnection).listen(Number(process.argv[2]), "127.0.0.1", () =>
  sendFrame(READY, 0, Buffer.from(JSON.stringify({ port: server.address().port, captures: false }))),
);
