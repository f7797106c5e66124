import { createHash } from "node:crypto";
import type { Answer, Instance } from "../../benchmarks/benchmark.ts";
import type { Agent } from "../../environment/agent.ts";
import { toCanonicalJson } from "../../platform/digest.ts";
import { MessageSpool } from "../../platform/spool.ts";
import type { Job } from "../job.ts";

/** A job whose answer stays on disk until it is replayed. */
class StoredJob implements Job {
  readonly instance: Instance;
  readonly sample: number;
  readonly #answers: StoredAnswers;
  readonly #sequenceNumber: number;

  constructor(instance: Instance, sample: number, answers: StoredAnswers, sequenceNumber: number) {
    this.instance = instance;
    this.sample = sample;
    this.#answers = answers;
    this.#sequenceNumber = sequenceNumber;
  }

  get answer(): Answer {
    return this.#answers.readAnswer(this.#sequenceNumber);
  }

  get agent(): Agent {
    return this.#answers.createJobAgent(this.#sequenceNumber);
  }
}

/** A disk-backed collection of answers, exposed as jobs that replay them. */
export class StoredAnswers implements Disposable {
  readonly #createAgent: (answer: Answer) => Agent;
  readonly #spool = new MessageSpool();
  readonly #jobs = new Map<Instance, Job[]>();
  /** An attempt asks for its job's agent several times in a row, and an answer can be megabytes. */
  #lastAgentAnswer?: { sequenceNumber: number; answer: Answer };

  constructor(createAgent: (answer: Answer) => Agent) {
    this.#createAgent = createAgent;
  }

  /** `sample` defaults to the instance's next index. An answer replaces an earlier one with the same `sample`. */
  addAnswer(instance: Instance, answer: Answer, sample?: number): void {
    const jobs = this.#jobs.get(instance) ?? [];
    this.#jobs.set(instance, jobs);
    this.#spool.appendMessage(JSON.stringify(answer));
    jobs[sample ?? jobs.length] = new StoredJob(instance, sample ?? jobs.length, this, this.#spool.lastSequenceNumber);
  }

  readAnswer(sequenceNumber: number): Answer {
    return JSON.parse(this.#spool.readMessage(sequenceNumber).toString());
  }

  createJobAgent(sequenceNumber: number): Agent {
    if (this.#lastAgentAnswer?.sequenceNumber !== sequenceNumber)
      this.#lastAgentAnswer = { sequenceNumber, answer: this.readAnswer(sequenceNumber) };
    return this.#createAgent(this.#lastAgentAnswer.answer);
  }

  getJobs(instance: Instance): Job[] {
    return this.#jobs.get(instance)?.filter(Boolean) ?? [];
  }

  /** Hashes the actions and notes of all answers. */
  computeHash(): string {
    const hash = createHash("sha256").update("[");
    for (const [index, job] of [...this.#jobs.keys()].flatMap((instance) => this.getJobs(instance)).entries()) {
      const { actions, notes } = job.answer as Answer;
      const parts = [job.instance.key, job.sample, actions, ...(notes ? [notes] : [])];
      hash.update((index > 0 ? "," : "") + toCanonicalJson(parts));
    }
    return hash.update("]").digest("hex");
  }

  [Symbol.dispose](): void {
    this.#spool[Symbol.dispose]();
  }
}
