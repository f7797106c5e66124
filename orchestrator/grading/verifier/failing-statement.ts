/** The names of common assertion helpers, and a statement in which a working one raises. `$` stands for the helper. */
const HELPER_PROBES: [name: RegExp, statement: string][] = [
  [/^assert(?:Equal|AlmostEqual|Is|Greater|GreaterEqual)$/, "$(0, 1e9)"],
  [/^assert_(?:array_)?(?:equal|almost_equal|allclose)$/, "$(0, 1e9)"],
  [/^assertLess(?:Equal)?$/, "$(1, 0)"],
  [/^assert(?:NotEqual|IsNot)$/, "$(None, None)"],
  [/^assert(?:True|IsNotNone)$/, "$(None)"],
  [/^assert(?:False|IsNone)$/, "$(1)"],
  [/^assert(?:List|Sequence|Count)Equal$/, "$([0], [1])"],
  [/^assertDictEqual$/, "$({}, {0: 0})"],
  [/^assert(?:In|Regex)$/, "$('a', 'b')"],
  [/^assertNotIn$/, "$('a', 'a')"],
  [/^assertIsInstance$/, "$(0, str)"],
  [/^(?:assertRaises|raises)$/, "with $(KeyError): pass"],
  [/^assertRaises(?:Regex|Message)$/, "with $(KeyError, 'a'): pass"],
  [/^approx$/, "assert 0 == $(1e9)"],
];
const HELPER_CALL = /(?<![\w.])((?:\w+\.)*(assert\w+|raises|approx))\(/g;

/**
 * Returns a one-line Python assertion for the tests in `source`. It fails unless assertions are disabled, or one of the
 * assertion helpers that `source` calls accepts what it must reject.
 */
export function buildFailingStatement(source: string): string {
  const probes = new Set<string>();
  for (const [, helper = "", name = ""] of source.matchAll(HELPER_CALL)) {
    const statement = HELPER_PROBES.find(([pattern]) => pattern.test(name))?.[1].replace("$", helper);
    if (statement) probes.add(`try:\n ${statement}\n is_disabled = True\nexcept BaseException: pass\n`);
  }
  if (probes.size === 0) return "assert False, 'control'";
  const program = JSON.stringify(`is_disabled = False\n${[...probes].join("")}`);
  const runProbes = `lambda scope: eval(compile(${program}, 'control', 'exec'), scope) or scope['is_disabled']`;
  return `assert (${runProbes})(dict(globals(), **locals())), 'control'`;
}
