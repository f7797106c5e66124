/** SVG stroke paths on a 16 by 16 grid. */
const ICON_PATHS = {
  passed: "m4 8.5 2.7 2.7L12 5",
  failed: "m5 5 6 6m0-6-6 6",
  error: "M8 4v5m0 3v.01",
  unscored: "M5 8h6",
  shell: "m3.5 4.5 3.5 3.5-3.5 3.5M9 11.5h3.5",
  code: "M5.5 4.5 2 8l3.5 3.5m5-7L14 8l-3.5 3.5",
  file: "M4 2h5l3 3v9H4zM6.5 8h3m-3 3h3",
  edit: "m3 13 .6-3L11 2.6 13.4 5 6 12.4z",
  think: "M4 8h.01M8 8h.01M12 8h.01",
  message: "M2.5 3.5h11V11H8l-3 2.5V11H2.5z",
  user: "M8 7.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5M3 13.5c.6-4.7 9.4-4.7 10 0",
  finish: "M4 14V2.5h8L10 6l2 3.5H4",
  search: "M7 11.5a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9m3.3-1.2L14 14",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7",
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.01M8 6.8h.01m3.5 0h.01M5.5 9.5h5",
  swap: "M3 5.5h10L10.5 3M13 10.5H3L5.5 13",
};

export type IconName = keyof typeof ICON_PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICON_PATHS[name]} />
    </svg>
  );
}
