import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { configureClusterAccess } from "../support/cluster.ts";

export default async function setUpClusterTests(project) {
  const temporaryDirectory = mkdtempSync(join(tmpdir(), "proctor-tests-"));
  project.provide("scratch", temporaryDirectory);
  project.provide("cluster", await configureClusterAccess(temporaryDirectory));
  return () => rmSync(temporaryDirectory, { recursive: true, force: true });
}
