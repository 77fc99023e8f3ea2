//! What `log` and `tracing` accept compiles, and prints as it does through their bridges.

use crate::{column, messages_of, support::*};
use ringtape::{Level, field, info};
use std::{error::Error, fmt, io};
use tracing_subscriber::layer::SubscriberExt;

const KEY: &str = "a {constant}";
const TARGET: &str = "constant";

#[derive(Debug)]
struct Failed(fmt::Error);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot save")
    }
}

impl Error for Failed {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

/// Each call, first through another crate and then through ringtape.
macro_rules! both {
    ($other:ident: $($name:ident $input:tt;)*) => { $($other::$name! $input; ringtape::$name! $input;)* };
}

fn assert_pairs_are_alike(writer: &Program, pairs: usize) {
    let folder = Folder::new();
    folder.run(writer, &[("RINGTAPE_FILTER", "trace")]).succeeded();
    let events = folder.json(&["cat"]);
    for key in ["message", "level", "target"] {
        column(&events, key).chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
    }
    assert_eq!(events.len(), 2 * pairs);
}

#[test]
fn calls_of_tracing() {
    let writer = program(|| {
        use tracing::Level;
        struct User {
            name: &'static str,
        }
        ringtape::init().unwrap();
        let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::set_global_default(subscriber).unwrap();
        let (id, r#type, user, error) = (7, "limit", User { name: "ann" }, Failed(fmt::Error));
        let (message, boxed) = ("from a variable", Box::<dyn Error>::from(Failed(fmt::Error)));
        const LEVEL: Level = Level::WARN;
        both! { tracing:
            info(id);
            info(?error);
            info(%error,);
            info(id, qty = 3, %error, ?r#type, "filled {id} {}", 1.0,);
            warn(user.name, ?user.name, %user.name, a.b.c = -1, r#type, type = 1.0, ok = true);
            error("quoted name" = ?error, "{braces}" = %2, "plain" = "text", "message");
            debug({ id, a = ?2, }, "block {:?} {named}", true, named = 1);
            trace({ KEY } = 1, { KEY } = ?error, "constant");
            info(name: "event", target: "net", parent: None, id, "all options");
            info(name: "event", ?id, true, "a keyword");
            info(target: TARGET, { id }, "constant target");
            info(parent: tracing::Span::none().id(), id = id + 1);
            info(first = None::<u8>, second = Some("x"), third = None::<u8>);
            info(a = None::<u8>, b = field::Empty.map(|()| 1), "nothing");
            info(error = &error as &dyn Error, boxed);
            info(a = display("text"), b = debug("text"), c = std::hint::black_box(Some(&error)).map(display));
            info(a = tracing::field::display(&error), b = tracing::field::debug(&error));
            info(text = format_args!("{id}!"), owned = String::from("é\n"));
            info(id, message = "a {literal}");
            info(message);
            info(id, message = ?error);
            info(message = %error);
            event(Level::DEBUG, id, "event");
            event(target: "net", LEVEL, { id }, "event");
            event(name: "event", parent: None, Level::ERROR, ?id);
        }
        assert!(ringtape::enabled!(target: "net", Level::TRACE, id, a.b));
    });
    assert_pairs_are_alike(&writer, 25);
}

#[test]
fn calls_of_log() {
    let writer = program(|| {
        struct Peer;
        impl Peer {
            const TARGET: &str = "peer";
            fn greet() {
                both! { log: info(target: Self::TARGET, "hello"); }
            }
        }
        ringtape::init().unwrap();
        ringtape::bridge::install_log().unwrap();
        let (id, value, error) = (7, "variable", Failed(fmt::Error));
        both! { log:
            info(id = 7, err:? = error; "rejected");
            info(id; "shorthand {id}",);
            warn(id:?, error:%, value:debug; "captures");
            warn(error:display, id:value = 1 + 1; "captures");
            error(error:debug; "one capture");
            debug("a key" = "Fílos", "b/c":% = error, (KEY) = 1; "{named}", named = 2);
            trace(target: value, target = "a field", type = { let x = 1; x + 1 }; "a target");
            info(target: &format!("a::{id}"), "a temporary");
            info(logger: log::logger(), target: "net", ip = io::ErrorKind::Other.to_string(); "a logger");
            log(log::Level::Warn, id; "a constant level");
        }
        for level in log::Level::iter() {
            both! { log: log(target: "net", level, a = 1.5; "a level {level}"); }
            assert!(ringtape::log_enabled!(target: value, level));
        }
        Peer::greet();
    });
    assert_pairs_are_alike(&writer, 16);
}

#[test]
fn captures_that_need_features_of_log() {
    let error = Failed(fmt::Error);
    let messages = messages_of(|| info!(error:err, a:serde = [1], b:sval = "x"; "failed"));
    assert_eq!(messages, ["failed error=cannot save a=[1] b=\"x\""]);
}

#[test]
fn a_call_is_an_expression() {
    let messages = messages_of(|| {
        let () = match "warn".parse::<u8>() {
            Ok(number) => info!(number),
            Err(error) => ringtape::event!("info".parse().unwrap(), %error),
        };
        std::hint::black_box(Err::<(), _>(fmt::Error))
            .unwrap_or_else(|error| ringtape::event!(Level::INFO, ?error));
    });
    assert_eq!(messages, ["error=invalid digit found in string", "error=Error"]);
}

#[test]
fn wrapper_macros_keep_working() {
    macro_rules! prefixed {
        ($format:expr $(, $value:expr)*) => { ringtape::strict::info!(concat!("[", 1, '.', -2, true, "] ", $format) $(, $value)*) };
    }
    macro_rules! passed {
        ($format:expr, $($rest:tt)*) => { ringtape::strict::info!($format, $($rest)*) };
    }
    macro_rules! shown {
        ($value:expr) => {
            ringtape::strict::info!(concat!(stringify!($value), " = {:?}"), $value)
        };
    }
    macro_rules! nested {
        ($($input:tt)*) => { info!("net: {}", format_args!($($input)*)) };
    }
    macro_rules! keyed {
        ($level:expr, $key:ident, $name:literal, $value:expr) => { ringtape::event!($level, $key = $value, $name = %$value, $name) };
    }
    macro_rules! own {
        () => {
            "own {}"
        };
    }
    let id = 7;
    let messages = messages_of(|| {
        prefixed!("a {} {:03}", "b", id);
        passed!("{id} {}", 1);
        passed!(concat!("{", "named}"), named = 2);
        shown!([id, 1].len() + 1);
        info!(stringify!(a + b, c::<d>));
        nested!("{id} {:?}", fmt::Error);
        keyed!(Level::Info, a, "b", id + 1);
        info!(id, own!(), 3);
        info!(std::concat!(module_path!(), " {} ", 1.5), 4);
    });
    let expected = [
        "[1.-2true] a b 007",
        "7 1",
        "2",
        "[id, 1].len() + 1 = 3",
        stringify!(a + b, c::<d>),
        "net: 7 Error",
        "b a=8 b=8",
        "own 3 id=7",
        "recording::syntax 4 1.5",
    ];
    assert_eq!(messages, expected);
}
