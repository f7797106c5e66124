import type { ComponentChildren } from "preact";
import type { TableCell } from "../../../report/format/table.ts";
import type { InstanceOutcome } from "../../views.ts";
import { Icon } from "./icons.tsx";
import { OUTCOME_LABELS } from "./labels.ts";

export type ChildrenProps = { children?: ComponentChildren };

export function toCssPercent(fraction: number): string {
  return `${Math.max(0, Math.min(1, fraction || 0)) * 100}%`;
}

export function OutcomeIcon({ outcome }: { outcome: InstanceOutcome }) {
  return (
    <span class={`mark ${outcome}`} role="img" aria-label={OUTCOME_LABELS[outcome]} title={OUTCOME_LABELS[outcome]}>
      <Icon name={outcome} />
    </span>
  );
}

export function Card({
  title,
  aside,
  wide,
  children,
}: ChildrenProps & { title: string; aside?: ComponentChildren; wide?: boolean }) {
  return (
    <section class={wide ? "card wide" : "card"}>
      <header>
        <h2>{title}</h2>
        <span class="muted">{aside}</span>
      </header>
      {children}
    </section>
  );
}

export function EmptyState({ title, children }: ChildrenProps & { title: string }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** A placeholder for a response that has not arrived, or that failed with `problem`. */
export function LoadingState({ problem }: { problem?: string }) {
  if (problem) return <EmptyState title="This cannot be shown">{problem}</EmptyState>;
  return <div class="waiting" role="status" aria-label="Loading" />;
}

/** Renders `text`, from `formatCoverage` or `formatBounds`, unless it is empty. */
export function CoverageNote({ text }: { text: string }) {
  return text ? <span class="coverage small">{text}</span> : null;
}

export function Bar({
  label,
  fraction,
  tone = "",
  href,
  coverage = "",
  children,
}: ChildrenProps & { label: string; fraction: number; tone?: string; href?: string; coverage?: string }) {
  const Row = href ? "a" : "div";
  return (
    <Row class="bar" href={href} data-row={href && true}>
      <span class="clipped" title={label}>
        {label}
      </span>
      <span class="track">
        <span class={`fill ${tone}`} style={{ width: toCssPercent(fraction) }} />
      </span>
      <span class="amount">{children}</span>
      <CoverageNote text={coverage} />
    </Row>
  );
}

export function LabelledValue({ label, children }: ChildrenProps & { label: string }) {
  return (
    <div class="labelled">
      <span>{label}</span>
      {children}
    </div>
  );
}

export function DefinitionList({ rows }: { rows: ComponentChildren[][] }) {
  return (
    <dl class="facts">
      {rows.map(([name, value]) => (
        <>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </>
      ))}
    </dl>
  );
}

export function Table({ rows: [header = [], ...rows] }: { rows: TableCell[][] }) {
  return (
    <table>
      <thead>
        <tr>
          {header.map((cell) => (
            <th>{cell}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {row.map((cell) => (
              <td>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
