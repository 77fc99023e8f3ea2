//! The macros. Those with a format string pass it to `ringtape-macros`, with this crate's path.

/// Records an event whatever the filter says, prints it to stderr, and aborts.
///
/// ```no_run
/// let free = 0;
/// ringtape::fatal!("the pool is corrupt: {free} free");
/// ```
#[macro_export]
macro_rules! fatal {
    ($($input:tt)*) => { $crate::__private::site!($crate; fatal; Fatal; $($input)*) };
}

/// Records an event at [`Level::Error`](crate::Level::Error): an operation failed.
///
/// ```
/// let path = "/etc/app.toml";
/// ringtape::error!("cannot read {path}");
/// ```
///
/// Warnings, errors and panics are also copied out of the ring. Each of the three has its own room:
///
/// | room | keeps | takes |
/// |---|---|---|
/// | of a running thread | the first 8 KiB and at least the last 24 KiB; for panics and `fatal!`, four times that | 60 KiB, or 180 KiB for panics, from its first such event or [`warm_thread`](crate::warm_thread). It passes to a later thread |
/// | of each site, in each such room | its first and its last event | a part of that, which grows with the sites to 1 MiB, or a 64th of the file's cap |
/// | of all ended threads | each one's first 8 and last 64 events. When it is full its first quarter stays, and the rest is overwritten in turn | at most 1 MiB, and a 64th of the file's cap |
///
/// A copy takes no lock and no system call, unless the thread's room has to double: beyond 248 sites,
/// or about 4 KiB of their first and last events. In a nearly full file each of the three takes at
/// most a 16th of the cap, or one thread's room for errors. With no room the events are in the ring
/// alone, and `ringtape info` says so.
#[macro_export]
macro_rules! error {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; Error; $($input)*) };
}

/// Records an event at [`Level::Warn`](crate::Level::Warn): something is suspicious.
///
/// ```
/// ringtape::warn!(target: "net", "{} retries left", 2);
/// ```
///
/// An event of any level but `fatal` can be limited. A skipped call evaluates no argument, and is counted.
/// Under `every: N` each thread counts its own calls, and a new thread goes on where one that ended
/// left off. `first: 0` records nothing, and `every: 0` everything.
///
/// ```
/// ringtape::warn!(first: 1, "no cache");
/// ringtape::warn!(every: 1000, "slow poll");
/// ringtape::warn!(every: std::time::Duration::from_secs(1), "queue full");
/// ```
#[macro_export]
macro_rules! warn {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; Warn; $($input)*) };
}

/// Records an event at [`Level::Info`](crate::Level::Info): normal progress.
///
/// ```
/// let (id, price) = (7, 101.25);
/// ringtape::info!("order {id} filled at {:.2}", price);
/// ringtape::info!(id, qty = 3, %price, "filled"); // filled id=7 qty=3 price=101.25
/// ringtape::info!(id, side:? = "buy"; "rejected"); // rejected id=7 side="buy"
/// ```
///
/// Every level takes the syntax of `log` and `tracing`. What behaves differently:
///
/// | you write | effect |
/// |---|---|
/// | `name:`, `logger:` | they compile, and have no effect |
/// | `parent:` with a span of `tracing` | the record lies in that span; without the bridge, in none |
/// | `target:` with a variable | each call looks it up. Past 256 pairs of target and level at one call, or 1 KiB, the module's path is used |
/// | a level of `log` or `tracing` in a variable | it needs ringtape's feature of that name |
/// | `key:serde`, `key:sval` | as a plain `key` |
/// | a `&[u8]` field | it prints as a list; [`Hex`](crate::Hex) prints it in hexadecimal |
/// | a format string from `env!`, `line!` or your own macro | the whole message is formatted at the call |
#[macro_export]
macro_rules! info {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; Info; $($input)*) };
}

/// Records an event at [`Level::Debug`](crate::Level::Debug): detail for a developer.
///
/// ```
/// ringtape::debug!("queue {:?}", [3, 1, 4]);
/// ```
#[macro_export]
macro_rules! debug {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; Debug; $($input)*) };
}

/// Records an event at [`Level::Trace`](crate::Level::Trace): fine detail.
///
/// ```
/// ringtape::trace!("flags {:#06x}", 0x2a);
/// ```
#[macro_export]
macro_rules! trace {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; Trace; $($input)*) };
}

/// Records an event at [`Level::TraceReq`](crate::Level::TraceReq): every request.
///
/// ```
/// ringtape::trace_req!("request {id} posted", id = 12);
/// ```
#[macro_export]
macro_rules! trace_req {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; TraceReq; $($input)*) };
}

/// Records an event at [`Level::TraceData`](crate::Level::TraceData): every piece of data sent or received.
///
/// ```
/// ringtape::trace_data!("sent {}", ringtape::Hex(b"\x01\xff"));
/// ```
#[macro_export]
macro_rules! trace_data {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; TraceData; $($input)*) };
}

/// Records an event at [`Level::TraceAsync`](crate::Level::TraceAsync): every asynchronous notification.
///
/// ```
/// ringtape::trace_async!("timer {} fired", 3);
/// ```
#[macro_export]
macro_rules! trace_async {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; TraceAsync; $($input)*) };
}

/// Records a function call, which reads `function_name(message)`.
///
/// ```
/// fn close(fd: i32) {
///     ringtape::trace_func!("fd={}", fd); // close(fd=3)
/// }
/// close(3);
/// ```
#[macro_export]
macro_rules! trace_func {
    ($($input:tt)*) => { $crate::__private::site!($crate; call; TraceFunc; $($input)*) };
}

/// Records an event at [`Level::TracePoll`](crate::Level::TracePoll): every turn of a polling loop.
///
/// ```
/// ringtape::trace_poll!("{} ready", 0);
/// ```
#[macro_export]
macro_rules! trace_poll {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; TracePoll; $($input)*) };
}

/// Records an event at a level, which may be known only at run time. It never aborts.
///
/// ```
/// use ringtape::{Level, event};
///
/// let late = 3;
/// event!(if late > 0 { Level::Warn } else { Level::Debug }, "{late} late");
/// event!(target: "gc", Level::Info, "done");
/// ```
#[macro_export]
macro_rules! event {
    ($($input:tt)*) => { $crate::__private::site!($crate; event; ; $($input)*) };
}

/// Whether an event of this level would be recorded, printed or handled here.
///
/// ```
/// use ringtape::{Level, enabled};
///
/// assert!(!enabled!(target: "gc", Level::Trace));
/// ```
#[macro_export]
macro_rules! enabled {
    ($($input:tt)*) => { $crate::__private::site!($crate; enabled; ; $($input)*) };
}

/// [`event!`], as the `log` crate calls it.
///
/// ```
/// ringtape::log!(ringtape::Level::Info, port = 8080; "listening");
/// ```
#[macro_export]
macro_rules! log {
    ($($input:tt)*) => { $crate::event!($($input)*) };
}

/// [`enabled!`], as the `log` crate calls it.
///
/// ```
/// assert!(!ringtape::log_enabled!(ringtape::Level::Trace));
/// ```
#[macro_export]
macro_rules! log_enabled {
    ($($input:tt)*) => { $crate::enabled!($($input)*) };
}

/// Prints to stderr and records, whatever the filter says, but only if `RINGTAPE_PRINT` is on.
///
/// ```
/// ringtape::debug_print!("x = {}", 1);
/// ```
#[macro_export]
macro_rules! debug_print {
    ($($input:tt)*) => { $crate::__private::site!($crate; print; Debug; $($input)*) };
}

/// Records a value at `debug`, and returns it. A message may place it with `{value}`.
///
/// ```
/// let total = ringtape::tap!(1 + 2) * ringtape::tap!("factor", 4); // 1 + 2 = 3, factor = 4
/// assert_eq!(total, 12);
/// ```
#[macro_export]
macro_rules! tap {
    ($($input:tt)*) => { $crate::__private::site!($crate; tap; Debug; $($input)*) };
}

/// Records a message at `debug`, and indents this thread's events until the guard is dropped.
///
/// ```
/// let pass = "inline";
/// let _context = ringtape::context!("pass {pass}");
/// ```
#[macro_export]
macro_rules! context {
    ($($input:tt)*) => { $crate::__private::site!($crate; context; Debug; $($input)*) };
}

/// Times a scope on this thread: an `info` beginning and end in the ring, and the duration in the
/// histogram of that name. A span that is filtered out still feeds its histogram.
///
/// ```
/// let id = 7;
/// let _span = ringtape::span!("match", "order {id}");
/// let _with_fields = ringtape::span!("cancel", id, reason = "expired");
/// let _inner = ringtape::span!(level: ringtape::Level::Debug, target: "book", "insert");
/// ```
///
/// Two options may stand anywhere among the arguments, as `labels:` does. Both are evaluated, and
/// count, also for a span that is filtered out.
///
/// | option | effect |
/// |---|---|
/// | `start:` an `Instant` or a `SystemTime` | the span is timed from then, and the time before the call is a part of its own |
/// | `deadline:` a `Duration` from the start | a longer span counts as missed; the first and the last miss keep their story |
///
/// A start in the future, or more than a day before the process first recorded, is counted as
/// refused, and that span is timed from its call.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let (due, period) = (Instant::now(), Duration::from_millis(1));
/// let _cycle = ringtape::span!("cycle", start: due, deadline: period);
///
/// let took = Duration::from_millis(30); // of work that has finished
/// drop(ringtape::span!("query", start: Instant::now() - took));
/// ```
#[macro_export]
macro_rules! span {
    ($($input:tt)*) => { $crate::__private::site!($crate; span; Info; $($input)*) };
}

/// As [`span!`], but it may cross `.await` and end on another thread. It does not indent.
///
/// It is a child of the span that is current where it is made. Other records belong to it only
/// inside a future that has been given it with [`in_span`](crate::InSpan::in_span), on a thread that
/// has [entered](crate::AsyncSpan::enter) it, or if they name it with `parent:`.
///
/// ```
/// let span = ringtape::async_span!("request", "from {}", "10.0.0.7");
/// std::thread::spawn(move || span.finish()).join().unwrap();
/// ```
#[macro_export]
macro_rules! async_span {
    ($($input:tt)*) => { $crate::__private::site!($crate; async_span; Info; $($input)*) };
}

/// Gives a span of either kind more fields, or new values for those that it has. They are written
/// as in an event, and every command sees them as the span's own. Nothing is evaluated for a span
/// that is not recorded.
///
/// ```
/// let (span, rows) = (ringtape::span!("query", status = 200), 12);
/// ringtape::annotate!(span, status = 503, rows);
/// ```
#[macro_export]
macro_rules! annotate {
    ($($input:tt)*) => { $crate::__private::site!($crate; annotate; Info; $($input)*) };
}

/// Records one row of a table at `debug`, for `ringtape table NAME`.
///
/// ```
/// let start = 4;
/// ringtape::row!("intervals", register = "r1", start, end = 9);
/// ```
#[macro_export]
macro_rules! row {
    ($($input:tt)*) => { $crate::__private::site!($crate; row; Debug; $($input)*) };
}

/// Records the call stack as addresses, which the decoder resolves. A message may follow the level.
///
/// ```
/// ringtape::backtrace!(ringtape::Level::Warn);
/// ```
#[macro_export]
macro_rules! backtrace {
    ($($input:tt)*) => { $crate::__private::site!($crate; backtrace; ; $($input)*) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __metric {
    ($name:expr) => {{
        static __RINGTAPE_METRIC: $crate::__private::MetricSite =
            $crate::__private::MetricSite::new($name);
        &__RINGTAPE_METRIC
    }};
    ($name:expr, $update:ident, $value:expr) => {
        if $crate::__private::ENABLED {
            $crate::__metric!($name).$update($value)
        }
    };
}

/// Adds the time until the guard is dropped to a histogram. Nothing goes in the ring.
///
/// ```
/// let _timer = ringtape::timer!("parse");
/// ```
#[macro_export]
macro_rules! timer {
    ($name:expr $(,)?) => {
        $crate::Timer::start($crate::__metric!($name))
    };
    ($($input:tt)*) => { $crate::__private::labelled!($crate; timer; $($input)*) };
}

/// Adds an integer, a float, a `Duration` or [`Bytes`](crate::Bytes) to a histogram of the whole run.
///
/// ```
/// ringtape::histogram!("queue depth", 12);
/// ringtape::histogram!("jitter", -0.3);
/// ringtape::histogram!("wait", std::time::Duration::from_micros(80));
/// ```
#[macro_export]
macro_rules! histogram {
    ($name:expr, $value:expr $(,)?) => {
        $crate::__metric!($name, record, $value)
    };
    ($($input:tt)*) => { $crate::__private::labelled!($crate; histogram; $($input)*) };
}

/// Adds one, or an integer, a float, a `Duration` or [`Bytes`](crate::Bytes), to a counter of the
/// whole run.
///
/// ```
/// ringtape::count!("orders");
/// ringtape::count!("position", -200);
/// ringtape::count!("sent", ringtape::Bytes(1500));
/// ```
///
/// With `labels:`, each set of values has a total of its own. Histograms, gauges, timers and spans
/// take them too. A value is a string or an integer, or else is formatted with its `Display`, or
/// failing that its `Debug`, in up to 256 bytes. Longer values, and sets past 2,000 for one name or
/// 8,192 in all, add up under `overflow=true`.
///
/// ```
/// let (venue, shard) = ("XNYS", 3);
/// ringtape::count!("orders", labels: (venue, shard = shard % 2));
/// ringtape::count!("sent", ringtape::Bytes(1500), labels: (venue));
/// ```
#[macro_export]
macro_rules! count {
    ($name:expr $(,)?) => {
        $crate::__metric!($name, count, 1u64)
    };
    ($name:expr, $amount:expr $(,)?) => {
        $crate::__metric!($name, count, $amount)
    };
    ($($input:tt)*) => { $crate::__private::labelled!($crate; count; $($input)*) };
}

/// Sets a gauge to an integer, a float, a `Duration` or [`Bytes`](crate::Bytes). Its last, least and
/// greatest values are kept.
///
/// ```
/// ringtape::gauge!("spread", 0.25);
/// ```
#[macro_export]
macro_rules! gauge {
    ($name:expr, $value:expr $(,)?) => {
        $crate::__metric!($name, set, $value)
    };
    ($($input:tt)*) => { $crate::__private::labelled!($crate; gauge; $($input)*) };
}
