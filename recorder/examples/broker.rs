//! A broker that checks each order against its limits, and hands it to a thread that sends it.
//!
//! Usage: `broker [ORDERS]`. Then try `ringtape cat --where id=4711`,
//! `ringtape hist check --by symbol` and `ringtape count --by reason`.

use ringtape::{Record, debug, info, span, warn};
use std::{collections::HashMap, error::Error, sync::mpsc::sync_channel, thread};

/// Each with how many of its latest prices the check looks at.
const SYMBOLS: [(&str, usize); 4] = [("ACME", 20), ("BOLT", 20), ("CRUX", 5000), ("DYNE", 200)];

#[derive(Record)]
enum Reason {
    TooLarge,
    OddLot,
    OffMarket { by_cents: u32 },
}

/// `history` has the latest prices of the order's symbol.
fn check(quantity: u32, price: u32, history: &[u32]) -> Result<(), Reason> {
    let sum: u64 = history.iter().copied().map(u64::from).sum();
    let mean = sum.checked_div(history.len() as u64).map_or(price, |mean| mean as u32);
    match price.abs_diff(mean) {
        _ if quantity > 9800 => Err(Reason::TooLarge),
        _ if !quantity.is_multiple_of(100) => Err(Reason::OddLot),
        by_cents @ 96.. => Err(Reason::OffMarket { by_cents }),
        _ => Ok(()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let orders: u64 = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|_| format!("{text:?} is not a number of orders"))?,
        None => 10_000,
    };
    ringtape::Config::new().ring_size(4 << 20).init()?;
    let (accepted, to_send) = sync_channel::<u64>(64);
    let send = move || to_send.iter().inspect(|id| info!("sent order {id}")).count();
    let sender = thread::Builder::new().name("sender".into()).spawn(send)?;

    let (mut random, mut prices) = (fastrand::Rng::with_seed(1), HashMap::<_, Vec<u32>>::new());
    for id in 0..orders {
        let (symbol, depth) = SYMBOLS[random.usize(..SYMBOLS.len())];
        let quantity = 100 * random.u32(1..=100) + if random.u8(..) < 2 { 50 } else { 0 };
        let price = random.u32(9900..10_100);
        debug!("received order {id}: {quantity} {symbol} at {price}");
        let history = prices.entry(symbol).or_default();
        let span = span!("check", "order {id} in {symbol}");
        let verdict = check(quantity, price, &history[history.len().saturating_sub(depth)..]);
        drop(span);
        history.push(price);
        match verdict {
            Ok(()) => accepted.send(id)?,
            Err(reason) => warn!("rejected order {id}: {reason:?}"),
        }
    }
    drop(accepted);
    println!("{orders} orders, {} sent", sender.join().map_err(|_| "the sender panicked")?);
    Ok(())
}
