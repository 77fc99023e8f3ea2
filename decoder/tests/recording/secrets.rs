//! What a type hides from `Debug` is in no file, however it is recorded.

use crate::support::*;
use ringtape::{Record, info};
use std::{fmt, num::ParseIntError, ops::Deref};
use tracing_subscriber::layer::SubscriberExt;

const SECRET: &str = "hunter2-hunter2";

#[derive(Clone, Record)]
struct Order {
    id: u64,
    #[record(skip)]
    #[expect(dead_code)]
    password: String,
}

#[derive(Debug)]
struct OnlyDebug(#[expect(dead_code)] Order);

/// It hides its text by hand, and leads to a type that would be recorded as bytes.
struct Masked(String);

impl fmt::Debug for Masked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Deref for Masked {
    type Target = String;

    fn deref(&self) -> &String {
        &self.0
    }
}

fn generic(value: impl fmt::Debug) {
    info!("{value:?}");
}

#[test]
fn a_skipped_field_is_hidden_wherever_its_value_is_printed() {
    let writer = program(|| {
        ringtape::init().unwrap();
        ringtape::bridge::install_log().unwrap();
        let layered = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::set_global_default(layered).unwrap();
        let order = Order { id: 7, password: SECRET.into() };
        info!("{order:?}");
        info!("{:?}", OnlyDebug(order.clone()));
        info!("{:?}", Ok::<_, ParseIntError>(order.clone()));
        generic(&order);
        log::info!("{order:?}");
        tracing::info!(?order);
        let masked = Masked(SECRET.into());
        info!(masked, "{masked:?}");
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let expected = ["%", "OnlyDebug(%)", "Ok(%)", "%", "%", "order=%", "*** masked=***"];
    assert_eq!(folder.messages(), expected.map(|it| it.replace('%', "Order { id: 7 }")));
    let file = std::fs::read(&folder.files("rtape")[0]).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains(SECRET));
}
