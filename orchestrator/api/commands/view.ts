import type { z } from "zod";
import { isDirectoryPath } from "../../report/find-runs.ts";
import { openRuns } from "../../report/open-runs.ts";
import { Listener } from "../../server/listener.ts";
import { createTokenValidator, getViewerToken } from "../../server/token.ts";
import { createViewerRoutes } from "../../server/viewer-routes.ts";
import { RunCatalog } from "../../viewer/run-catalog.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { DEFAULT_VIEWER_PORT, viewOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { DEFAULT_OUTPUT_DIRECTORY } from "../saved-runs.ts";

export type ViewOptions = z.input<typeof viewOptionsSchema> & ContextOptions;

/** Disposing of it closes the server. */
export interface ViewerServer extends Disposable {
  /** Includes the access token. */
  url: string;
}

/** `proctor view`: serves the runs in or below `paths` on loopback. */
export async function startViewer(paths: string[] = [], input: ViewOptions = {}): Promise<ViewerServer> {
  const { context, options } = extractContext(input);
  const { host } = context;
  const { port } = parseOptions(viewOptionsSchema, options);
  // A directory may be empty, since runs can appear in it later. A file must be a run.
  await openRuns(
    paths.filter((path) => !isDirectoryPath(path)),
    host.notify,
  );
  const catalog = new RunCatalog(paths.length > 0 ? paths : [DEFAULT_OUTPUT_DIRECTORY], host.cacheFolder);
  const token = getViewerToken(host);
  const listener = await (port === undefined
    ? Listener.openPort(DEFAULT_VIEWER_PORT).catch(() => Listener.openPort(0))
    : Listener.openPort(port));
  listener.addRoutes(createViewerRoutes(catalog, createTokenValidator(token), false));
  catalog.prefetchLatestRun().catch(() => {});
  return { url: listener.formatUrl("http", "/", token), [Symbol.dispose]: () => listener[Symbol.dispose]() };
}
