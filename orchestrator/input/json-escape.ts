/** Escapes what `JSON.stringify` leaves raw and a terminal interprets: DEL, C1 controls and bidirectional controls. */
export function escapeJsonControls(json: string): string {
  return json.replace(
    /[\u007F-\u009F\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
