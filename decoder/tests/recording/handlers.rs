//! Handlers, and capturing events in tests.

use crate::{messages_of, support::*};
use ringtape::{Flow, Level, default_handler, info, num_handlers, pop_handler, push_handler};

#[test]
fn the_newest_handler_runs_first_and_may_stop_an_event() {
    let writer = program(|| {
        ringtape::init().unwrap();
        push_handler(|event| {
            let place =
                (event.file() == file!(), event.line() > 0, event.function().rsplit("::").next());
            say(format!("old {} {} {} {place:?}", event.level(), event.target(), event.message()));
            Flow::Continue
        });
        push_handler(|event| match event.message() {
            "secret" => Flow::Stop,
            "direct" => default_handler(event),
            _ => Flow::Continue,
        });
        assert_eq!(num_handlers(), 2);
        fn speak() {
            ["secret", "direct", "plain"].iter().for_each(|word| info!(target: "t", "{word}"));
            ringtape::trace!("filtered out");
        }
        speak();
        assert_eq!([pop_handler(), pop_handler(), pop_handler()], [true, true, false]);
        info!("after");
    });
    let folder = Folder::new();
    assert_eq!(
        folder.run(&writer, &[]).succeeded().said(),
        ["old info t plain (true, true, Some(\"speak\"))"]
    );
    assert_eq!(folder.messages(), ["direct", "plain", "after"]);
}

#[test]
fn a_handler_may_log_panic_and_pop() {
    let writer = program(|| {
        ringtape::Config::new().hooks(false).init().unwrap();
        push_handler(|event| {
            info!("handling {}", event.message());
            match event.message() {
                "panic" => panic!("in a handler"),
                _ => assert!(pop_handler()),
            }
            Flow::Continue
        });
        ["panic", "pop", "unhandled"].iter().for_each(|word| info!("{word}"));
    });
    let folder = Folder::new();
    assert!(folder.run(&writer, &[]).succeeded().stderr.contains("in a handler"));
    assert_eq!(folder.messages(), ["handling panic", "panic", "handling pop", "pop", "unhandled"]);
}

#[test]
fn levels_can_be_listed_printed_and_parsed() {
    assert!(Level::ALL.iter().all(|level| level.to_string().to_uppercase().parse() == Ok(*level)));
    assert!("loud".parse::<Level>().unwrap_err().to_string().contains("trace_poll"));
}

#[test]
fn capture_sees_its_own_thread_only_and_leaves_no_file() {
    let writer = program(|| {
        let barrier = std::sync::Barrier::new(2);
        let capture = |name: &str| {
            let messages = messages_of(|| {
                barrier.wait();
                ringtape::trace_poll!("{name}");
                assert_eq!(
                    messages_of(|| drop(ringtape::span!("inner", "{name}"))),
                    [format!("inner: {name}")]
                );
                std::thread::spawn(|| info!("{}", "never evaluated".parse::<u8>().unwrap()))
                    .join()
                    .unwrap();
                barrier.wait();
            });
            assert_eq!(messages, [name.to_owned(), format!("inner: {name}")]);
        };
        std::thread::scope(|scope| {
            ["a", "b"].map(|name| scope.spawn(move || capture(name))).map(|t| t.join().unwrap())
        });
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert!(folder.files("rtape").is_empty());
}
