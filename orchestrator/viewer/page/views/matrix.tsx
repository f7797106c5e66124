import type { MatrixView, MatrixViewCell } from "../../views.ts";
import { CostPlot } from "../components/cost-plot.tsx";
import { Card, CoverageNote, EmptyState, LoadingState } from "../components/primitives.tsx";
import { TopBar } from "../components/top-bar.tsx";
import { usePage, useRowNavigation, useRunPolling, useTitle, useViewData } from "../state/hooks.ts";
import { formatRouteHash } from "../state/route.ts";

const TITLE = "Models by benchmarks";

function MatrixCell({ cell: { run, text } }: { cell: MatrixViewCell }) {
  if (!run) return <span class="muted">{text.score}</span>;
  return (
    <a class="two-lines" href={formatRouteHash({ page: "run", run })} data-row>
      <b>{text.score}</b>
      {[text.verified, text.test, text.cost && `cost ${text.cost}`].map(
        (line) => line && <span class="muted small">{line}</span>,
      )}
      <CoverageNote text={text.coverage} />
    </a>
  );
}

function MatrixTable({ matrix: { rows, columns } }: { matrix: MatrixView }) {
  return (
    <table class="matrix">
      <thead>
        <tr>
          <th>Model</th>
          {columns.map(({ name, description }) => (
            <th>
              <span class="two-lines">
                <b>{name}</b>
                <span class="small">{description}</span>
              </span>
            </th>
          ))}
          <th>Cost</th>
        </tr>
      </thead>
      <tbody>
        {rows.map(({ name, cost }, index) => (
          <tr>
            <th scope="row">{name}</th>
            {columns.map(({ cells }) => (
              <td>{cells[index] && <MatrixCell cell={cells[index]} />}</td>
            ))}
            <td>{cost}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function MatrixContent({ matrix }: { matrix: MatrixView }) {
  if (matrix.rows.length === 0) return <EmptyState title="No run to show" />;
  return (
    <>
      <section class="card">
        <div class="scrollable">
          <MatrixTable matrix={matrix} />
        </div>
        <div class="glossary muted small">
          {matrix.notes.map((note) => (
            <p>{note}</p>
          ))}
        </div>
      </section>
      <div class="cards plots">
        {matrix.columns.map(
          ({ name, description, metric, cells }) =>
            metric && (
              <Card title={`${name}: score against cost`} aside={description}>
                <CostPlot cells={cells} names={matrix.rows.map((row) => row.name)} max={metric.max} />
              </Card>
            ),
        )}
      </div>
    </>
  );
}

export function MatrixPage() {
  const { text } = usePage().route;
  const { value: matrix, problem } = useViewData("matrix", { text });
  useRunPolling();
  useRowNavigation();
  useTitle(TITLE);
  return (
    <>
      <TopBar breadcrumbs={[TITLE]} />
      <main class="page">
        <header class="title with-tools">
          <div>
            <h1>{TITLE}</h1>
            {text && <p class="muted">The runs that match “{text}”</p>}
          </div>
          <a class="button" href={formatRouteHash({ page: "runs", text })}>
            List of runs
          </a>
        </header>
        {matrix ? <MatrixContent matrix={matrix} /> : <LoadingState problem={problem} />}
      </main>
    </>
  );
}
