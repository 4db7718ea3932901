// The data that cli/html embeds in the page. Rows are those of `vtrace report --json`.

interface Column {
  field: string;
  heading: string;
  kind: "text" | "number" | "count" | "time" | "share";
}

type Row = Record<string, any>;

interface Table {
  view: string;
  columns: Column[];
  rows: Row[];
  omitted: number;
  notes: string[];
}

interface Value {
  name: string;
  samples: number;
  min: string;
  max: string;
  top: { value: string; share: number }[];
}

interface Path {
  count: number;
  instructions: number;
  share: number;
  route: string;
  lines: number[];
  values?: Value[];
  /** Indexes into the listing, in the order that they ran. */
  steps: number[];
}

interface Why {
  function: string;
  condition: string | null;
  share_of_calls: number;
  share_of_cost: number;
  lines: number[];
}

/** A line's number or an address, its text, and how often it ran. An empty label marks a cut. */
type ListingLine = [label: string, text: string, count: number];

interface Detail {
  file: string | null;
  warning: string | null;
  listing: ListingLine[];
  paths: Path[];
  path_count: number;
}

interface Func {
  function: string;
  /** The name, shortened. */
  label: string;
  module: string;
  calls: number;
  self: number;
  total: number;
  self_share: number;
  total_share: number;
  detail?: Detail;
}

interface Thread {
  tid: number;
  name: string;
  instructions: number;
  /** Four numbers for each call: function, depth, start and duration. */
  slices: number[];
  waits: { start: number; duration: number; name: string }[];
  gaps: { start: number; cause: string }[];
}

interface Profile {
  exact: boolean;
  estimated: boolean;
  notes: string[];
  time_note: string;
  cost: "instructions" | "wall" | "wait";
  summary: Row;
  functions: Func[];
  /** Four numbers for each calling context, in preorder: function, depth, cost and calls. */
  tree: number[];
  /** Times are nanoseconds or, where the trace has no clock, instructions. */
  timeline: { timed: boolean; shortest: number; threads: Thread[] };
  tables: Table[];
  /** The tab to open first. */
  start: string;
}
