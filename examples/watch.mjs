// Follows a run that was started with --serve. Usage: node examples/watch.mjs 'ws://127.0.0.1:PORT/events?token=...'
const socket = new WebSocket(process.argv[2]);
socket.addEventListener("error", () => {
  console.error("The connection failed. Check the address and its token.");
  process.exitCode = 1;
});
socket.addEventListener("message", ({ data }) => {
  const { type, key, message, metrics } = JSON.parse(data);
  // JSON keeps a model's control characters away from the terminal.
  if (type === "event") console.log(key, JSON.stringify(message.slice(0, 100)));
  if (type === "result") console.log(key, JSON.stringify(metrics));
});
