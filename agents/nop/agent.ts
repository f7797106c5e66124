import type { Agent } from "../../orchestrator/environment/agent.ts";
import { playbackAgent } from "../oracle/agent.ts";

/** Performs no action. A task that it passes has a defective verifier. */
export const nopAgent: Agent = playbackAgent("nop", { actions: [] });
