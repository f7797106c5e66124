/** One sandbox task: write the option `--word` to a file. */
export const wordBenchmark = {
  options: [{ flag: "--word <text>", description: "the word to write" }],
  async loadDataset({ benchmarkOptions: { word = "default" } }) {
    const sandbox = { image: { name: "unused" }, isImageOptional: true };
    return {
      split: "all",
      interaction: "sandbox",
      instances: [{ key: "write", id: "write", fields: {}, task: { instruction: word }, sandbox }],
      settings: { dataset_hash: word },
      metrics: [{ name: "success", description: "wrote the word" }],
      groupings: [],
      defaults: {},
    };
  },
  createTrialFactory: async () => ({
    createTrial: ({ task }, { sandbox }) => ({
      async scoreTask() {
        const { output } = await sandbox.runClean("cat /tmp/word");
        return { metrics: { success: Number(output.trim() === task.instruction) }, details: { output } };
      },
    }),
  }),
  getReferenceAnswer: () => ({ actions: [] }),
};
