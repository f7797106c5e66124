/** Quotes `text` as a single literal bash word. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
