import { bubblewrapBackend } from "../../orchestrator/index.ts";

/** bubblewrap, with a notification for each sandbox. */
export async function openLoggingBackend(host, options) {
  const backend = await bubblewrapBackend(host, options);
  return {
    ...backend,
    name: "logging",
    startSandbox(spec, argv) {
      host.notify("logging: start");
      return backend.startSandbox(spec, argv);
    },
  };
}
