import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Must match the row height in the style sheet. */
const ROW_HEIGHT_PX = 58;
const OVERSCAN_ROWS = 8;

interface VirtualListProps<T> {
  items: T[];
  /** The index of the item that is kept in view. */
  selectedIndex: number;
  children(item: T, index: number): ComponentChildren;
}

/** A virtualized list, which renders only the rows near the viewport. */
export function VirtualList<T>({ items, selectedIndex, children }: VirtualListProps<T>) {
  const containerRef = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  useLayoutEffect(() => {
    const element = containerRef.current;
    if (!element) return;
    const start = Math.max(0, selectedIndex) * ROW_HEIGHT_PX;
    const nearest = Math.min(start, Math.max(element.scrollTop, start + ROW_HEIGHT_PX - element.clientHeight));
    const isLargeJump = Math.abs(nearest - element.scrollTop) > 2 * ROW_HEIGHT_PX;
    element.scrollTop = isLargeJump
      ? start - ROW_HEIGHT_PX * Math.floor(element.clientHeight / ROW_HEIGHT_PX / 3)
      : nearest;
    setTop(element.scrollTop);
  }, [selectedIndex]);
  const renderedCount = Math.ceil(Math.max(innerHeight, screen.height) / ROW_HEIGHT_PX) + 2 * OVERSCAN_ROWS;
  const firstIndex = Math.max(
    0,
    Math.min(Math.floor(top / ROW_HEIGHT_PX) - OVERSCAN_ROWS, items.length - renderedCount),
  );
  return (
    <div class="long-list" ref={containerRef} onScroll={({ currentTarget }) => setTop(currentTarget.scrollTop)}>
      <div style={{ height: `${items.length * ROW_HEIGHT_PX}px`, paddingTop: `${firstIndex * ROW_HEIGHT_PX}px` }}>
        {items.slice(firstIndex, firstIndex + renderedCount).map((item, offset) => children(item, firstIndex + offset))}
      </div>
    </div>
  );
}
