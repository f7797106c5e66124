#!/usr/bin/env node
// The command's entry point. It has no static import, because an older Node.js fails on the bundle's syntax.
const REQUIRED_MAJOR_VERSION = 26;

if (Number.parseInt(process.versions.node, 10) < REQUIRED_MAJOR_VERSION) {
  console.error(
    `Proctor needs Node.js ${REQUIRED_MAJOR_VERSION} or newer (found ${process.version}): https://nodejs.org`,
  );
  process.exitCode = 1;
} else {
  // Beside the bundle, because other users can write to the default directory. A read-only installation has no cache.
  process.getBuiltinModule("node:module").enableCompileCache(`${import.meta.dirname}/compile-cache`);
  await import("./main.ts");
}

export {};
