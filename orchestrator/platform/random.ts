/** Returns a deterministic pseudorandom generator of numbers in [0, 1). */
export function createSeededRandom(seed = 0): () => number {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    // MurmurHash3's finalizer over a Weyl sequence.
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}
