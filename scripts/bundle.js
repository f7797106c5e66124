// Bundles the command and the library. Loading their dependencies file by file takes longer than starting five containers.
import { readFile, rm } from "node:fs/promises";
import { build } from "esbuild";

const outdir = "dist/cli";

/** dockerode loads gRPC and SSH as it starts. These stand-ins load the installed code when it is first called. */
const DEFERRED = { "./session": "./session", "./ssh": "docker-modem/lib/ssh" };
const deferUnusedTransports = {
  name: "defer-unused-transports",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\.\/(session|ssh)$/ }, ({ path, importer }) =>
      /dockerode|docker-modem/.test(importer) ? { path, namespace: "deferred" } : undefined,
    );
    onLoad({ filter: /./, namespace: "deferred" }, ({ path }) => ({
      contents: `module.exports = (...args) => requireFrom(require.resolve("dockerode"))("${DEFERRED[path]}")(...args);`,
    }));
  },
};

/** Only the reader of kubeconfigs is wanted of the Kubernetes client, and it imports the whole generated API. */
const dropKubernetesApi = {
  name: "drop-kubernetes-api",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\.\/gen\/index\.js$/ }, ({ path, importer }) =>
      importer.includes("client-node") ? { path, namespace: "dropped" } : undefined,
    );
    onLoad({ filter: /./, namespace: "dropped" }, () => ({
      contents: "export let createConfiguration, ServerConfiguration;",
    }));
  },
};

/** esbuild retains all of zod, with every locale, for `import { z }`. It tree-shakes a namespace import. */
const treeShakeZod = {
  name: "tree-shake-zod",
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: (await readFile(path, "utf8")).replace('import { z } from "zod"', 'import * as z from "zod"'),
      loader: "ts",
    }));
  },
};

/** Importing `node:http` evaluates its lazy exports, which load the implementation of `fetch`. Requiring it does not. */
const requireHttp = {
  name: "require-http",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:http$/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "required" } : undefined,
    );
    onLoad({ filter: /./, namespace: "required" }, () => ({ contents: 'module.exports = require("node:http");' }));
  },
};

await rm(outdir, { recursive: true, force: true });
await build({
  entryPoints: {
    main: "orchestrator/cli/launcher.ts",
    // It shares the command's chunks, so a user's module and the command see the same classes.
    library: "orchestrator/index.ts",
    "record-table-worker": "orchestrator/report/summary/record-table-worker.ts",
  },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node26",
  minifyWhitespace: true,
  // Loaded only by the runs that need them, so they gain nothing here.
  external: [
    "@pydantic/genai-prices",
    "esbuild",
    "hyparquet*",
    "protobufjs",
    "selfsigned",
    "tar-stream",
    "web-tree-sitter",
    "ws",
    "yauzl",
  ],
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
  logOverride: { "require-resolve-not-external": "silent" },
  plugins: [deferUnusedTransports, dropKubernetesApi, treeShakeZod, requireHttp],
  logLevel: "warning",
});
