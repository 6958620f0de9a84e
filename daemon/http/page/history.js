// Remembers earlier samples, and so turns totals into rates. What a sample does not mention is forgotten.

export const CHART_SECONDS = 300;
const RATE_SECONDS = 4;

/** @typedef {{samples: {time: number, total: number}[], rate: number | null, roseAt: number}} Counter */

/**
 * Values by key, of which only those that were asked for since the last sweep() survive the next.
 * @template T
 */
class Recent {
  /** @type {Map<string, T>} */ #old = new Map();
  /** @type {Map<string, T>} */ #current = new Map();

  /** @param {string} key @param {() => T} make */
  get(key, make) {
    const value = this.#current.get(key) ?? this.#old.get(key) ?? make();
    this.#current.set(key, value);
    return value;
  }

  sweep() {
    [this.#old, this.#current] = [this.#current, new Map()];
  }
}

export class History {
  /** @type {Recent<Counter>} */ #counters = new Recent();
  /** @type {Recent<Point[]>} */ #series = new Recent();
  /** @type {Recent<number>} */ #trueSince = new Recent();
  /** @type {Status | undefined} */ #status;
  #uptime = 0;
  #pageTime = 0;
  #isContinuous = false;
  #isInterrupted = false;
  #hasGap = false;

  /**
   * Starts a sample.
   * @param {Status} status @param {number} pageTime in seconds, by a clock that outlasts the daemon
   */
  begin(status, pageTime) {
    const last = this.#status;
    if (!last || last.start_time !== status.start_time || status.uptime < last.uptime) {
      this.#counters = new Recent();
      this.#trueSince = new Recent();
    }
    // A reload or an upgrade may put another count under the same name.
    this.#isContinuous = last?.reloads === status.reloads && last?.upgrades === status.upgrades;
    this.#status = status;
    this.#uptime = status.uptime;
    this.#hasGap = this.#isInterrupted;
    this.#isInterrupted = false;
    this.#pageTime = pageTime;
    for (const recent of [this.#counters, this.#series, this.#trueSince]) recent.sweep();
  }

  /** Leaves a gap in the charts before the next sample. */
  interrupt() {
    this.#isInterrupted = true;
  }

  /**
   * @param {string} key @param {number} total
   * @param {boolean} wasZero whether a count that is seen for the first time is known to have just begun
   * @returns {Count}
   */
  count(key, total, wasZero = false) {
    const time = this.#uptime;
    const counter = this.#counters.get(key, () => ({samples: [], rate: null, roseAt: wasZero ? time : -Infinity}));
    const {samples} = counter;
    const last = samples.at(-1);
    if (last && total > last.total) counter.roseAt = time;
    if (last && (total < last.total || !this.#isContinuous)) samples.length = 0;
    while (samples.length > 1 && time - samples[1].time >= RATE_SECONDS) samples.shift();
    if (samples.length > 0) counter.rate = (total - samples[0].total) / (time - samples[0].time);
    samples.push({time, total});
    return {total, rate: counter.rate, sinceRise: time - counter.roseAt};
  }

  /**
   * Adds a point, and returns those of the last minutes.
   * @param {string} key @param {number | null} value
   */
  series(key, value) {
    const time = this.#pageTime;
    const points = this.#series.get(key, () => []);
    if (this.#hasGap) points.push({time, value: null});
    points.push({time, value});
    while (time - points[0].time > CHART_SECONDS) points.shift();
    return points;
  }

  /**
   * Whether a condition has held for so long.
   * @param {string} key @param {boolean} holds @param {number} seconds
   */
  lasts(key, holds, seconds) {
    return holds && this.#uptime - this.#trueSince.get(key, () => this.#uptime) >= seconds;
  }
}
