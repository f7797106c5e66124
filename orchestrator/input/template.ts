/**
 * Substitutes each `{{name}}` in a single pass, so placeholders inside `values` are not expanded. Throws if a value is
 * missing.
 */
export function renderTemplate(template: string, values: Record<string, string | number>): string {
  return template.replace(/\{\{(\w+)\}\}/g, (_, name: string) => {
    if (values[name] === undefined) throw new Error(`A prompt uses {{${name}}}, which has no value.`);
    return String(values[name]);
  });
}
