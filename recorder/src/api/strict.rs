//! The same macros for hot paths: a value that would be formatted at the call is a compile error.
//!
//! ```
//! let (id, price) = (7, 101.25);
//! ringtape::strict::info!(id, "filled at {price}");
//! ```
//!
//! ```compile_fail,E0277
//! ringtape::strict::info!("cannot open {}", std::path::Path::new("a").display());
//! ```
//!
//! `cargo check` finds a value of such a type. One that is a part of another value, or that comes
//! into generic code, is found by `cargo build`.

macro_rules! strict {
    ($dollar:tt $($name:ident $hidden:ident: $kind:ident $($level:ident)?;)*) => {$(
        #[doc = concat!("As [`", stringify!($name), "!`](macro@crate::", stringify!($name), "), if all of it is deferred.")]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $hidden {
            ($dollar($dollar input:tt)*) => {
                $crate::__private::site!($crate; strict $kind; $($level)?; $dollar($dollar input)*)
            };
        }

        #[doc(inline)]
        pub use $hidden as $name;
    )*};
}

strict! { $
    error __strict_error: event Error;
    warn __strict_warn: event Warn;
    info __strict_info: event Info;
    debug __strict_debug: event Debug;
    trace __strict_trace: event Trace;
    trace_req __strict_trace_req: event TraceReq;
    trace_data __strict_trace_data: event TraceData;
    trace_async __strict_trace_async: event TraceAsync;
    trace_func __strict_trace_func: call TraceFunc;
    trace_poll __strict_trace_poll: event TracePoll;
    fatal __strict_fatal: fatal Fatal;
    event __strict_event: event;
    log __strict_log: event;
    tap __strict_tap: tap Debug;
    row __strict_row: row Debug;
    context __strict_context: context Debug;
    span __strict_span: span Info;
    async_span __strict_async_span: async_span Info;
}
