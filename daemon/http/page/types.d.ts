// For editors and scripts/lint. The browser never sees this file.

// status.json, as far as the page reads it. public_status.cpp lists what it may hold.
interface Status {
  version: string;
  ready: boolean;
  responsive: boolean;
  start_time: number;
  uptime: number;
  reloads: number;
  last_reload: string | null;
  last_reload_failed: boolean;
  upgrades: number;
  failed_upgrades: number;
  lost_log_lines: number;
  buffered_bytes: number;
  memory_limit: number;
  stale_connections: number;
  old_engines: {pid: number; version: string; connections: number}[];
  workers: {cpu_time: number}[];
  certificates: Record<string, {expires: string}>;
  listeners: Record<string, ListenerStatus>;
  upstreams: Record<string, UpstreamStatus>;
}

interface ListenerStatus {
  listen: string;
  accepted: number;
  connections: number;
  stale_connections: number;
  request_bytes: number;
  reply_bytes: number;
  request_messages: number;
  reply_messages: number;
  bad_frames: number;
  closed: Record<string, number>;
  routes: {route: string; when?: string; connections: number; steps: StepStatus[]; reply_steps: StepStatus[]}[];
}

interface StepStatus {
  position: number;
  kind: string;
  detail?: string;
  when?: string;
  upstream?: string;
  mode?: string;
  messages: number;
  ended: number;
}

interface UpstreamStatus {
  dns_failing: boolean;
  lost: number;
  last_lost_at: string | null;
  lost_by_reason: Record<string, number>;
  queued: number;
  waiting: number;
  waiting_clients: number;
  servers: ServerStatus[];
}

interface ServerStatus {
  name: string;
  address: string;
  host: string | null;
  state: 'up' | 'down' | 'draining';
  backup: boolean;
  active: boolean;
  connections: number;
  messages: number;
  bytes: number;
  backlog_bytes: number;
  reply_seconds: {p50: number | null; p99: number | null};
  last_error_at: string | null;
}

// What model.js makes of it.
type Level = 'ok' | 'note' | 'warning' | 'critical';

// The rate is for a second, and null until there are two samples. `sinceRise` is in seconds, or Infinity.
type Count = {total: number; rate: number | null; sinceRise: number};
type Point = {time: number; value: number | null};

type Step = StepStatus & {took: Count; ends: Count};
type Route = {name: string; when?: string; connections: Count; steps: Step[]; replySteps: Step[]};

interface Listener {
  name: string;
  status: ListenerStatus;
  messages: Count | null; // null without `decode`
  requestBytes: Count;
  replyBytes: Count;
  hasBadFrames: boolean; // lately
  failures: string[];
  routes: Route[];
  trend: Point[];
}

interface Server {
  key: string;
  upstream: string;
  status: ServerStatus;
  messages: Count;
  bytes: Count;
  isBehind: boolean;
  isSlow: boolean;
  trend: Point[];
}

interface Upstream {
  name: string;
  status: UpstreamStatus;
  lost: Count;
  /** In seconds, and infinite if there was none. */
  sinceLoss: number;
  hasWaiting: boolean;
  servers: Server[];
}

interface Model {
  status: Status;
  now: number; // by the daemon's clock, in Unix seconds
  listeners: Listener[];
  upstreams: Map<string, Upstream>;
  servers: Server[];
  failedUpgrades: Count;
  lostLogLines: Count;
  isSaturated: boolean;
  isStuck: boolean;
  totals: Record<'messages' | 'bytes' | 'connections' | 'waiting' | 'lost' | 'load', Point[]>;
}

type Finding = {key: string; level: Level; title: string; detail: string; action?: Record<string, string>};
