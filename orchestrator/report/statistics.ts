export const Z_95 = 1.959963984540054;

export type ConfidenceInterval = [low: number, high: number];

export function sumValues(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function computeMean(values: number[]): number {
  return sumValues(values) / values.length;
}

/** Wilson's 95% interval for a rate over `count` independent trials. */
export function computeWilsonInterval(rate: number, count: number): ConfidenceInterval {
  const correction = Z_95 ** 2 / count;
  const centre = (rate + correction / 2) / (1 + correction);
  const halfWidth = (Z_95 * Math.sqrt((rate * (1 - rate) + correction / 4) / count)) / (1 + correction);
  return [rate === 0 ? 0 : centre - halfWidth, rate === 1 ? 1 : centre + halfWidth];
}

/**
 * Returns the probability that at least one of k samples passes, drawn without replacement from `samples` of which
 * `passed` pass.
 */
export function estimatePassAtK(samples: number, passed: number, k: number): number {
  let allFail = 1;
  for (let drawCount = 0; drawCount < k; drawCount++)
    allFail *= Math.max(0, samples - passed - drawCount) / (samples - drawCount);
  return 1 - allFail;
}

/** Returns P(|T| < `t`) for Student's t with integer `degrees` of freedom, by its finite series. */
function computeCentralTProbability(t: number, degrees: number): number {
  const angle = Math.atan(t / Math.sqrt(degrees));
  const cosine = Math.cos(angle);
  const odd = degrees % 2;
  let series = 0;
  for (let power = odd, term = cosine ** odd; power <= degrees - 2; power += 2) {
    series += term;
    term *= (cosine ** 2 * (power + 1)) / (power + 2);
  }
  return odd ? ((angle + Math.sin(angle) * series) * 2) / Math.PI : Math.sin(angle) * series;
}

/** The 97.5th percentile of Student's t. */
export function computeCriticalT(degrees: number): number {
  let low = Z_95;
  let high = 13;
  while (high - low > 1e-10) {
    const middle = (low + high) / 2;
    if (computeCentralTProbability(middle, degrees) < 0.95) low = middle;
    else high = middle;
  }
  return low;
}

/**
 * Returns Student's 95% interval for the mean of scores in [0, `max`], clamped to that range. Identical scores give no
 * variance estimate, so they get Wilson's interval, which assumes the maximum variance.
 */
export function computeMeanInterval(values: number[], max: number): ConfidenceInterval {
  const centre = computeMean(values);
  const inRange = values.every((value) => value >= 0 && value <= max);
  if (values.every((value) => value === values[0])) {
    const [low, high] = computeWilsonInterval(Math.min(1, centre / max), values.length);
    return inRange ? [low * max, high * max] : [centre, centre];
  }
  const variance = sumValues(values.map((value) => (value - centre) ** 2)) / (values.length - 1);
  const halfWidth = computeCriticalT(values.length - 1) * Math.sqrt(variance / values.length);
  return inRange
    ? [Math.max(0, centre - halfWidth), Math.min(max, centre + halfWidth)]
    : [centre - halfWidth, centre + halfWidth];
}
