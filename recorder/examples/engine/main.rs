//! A small order-matching engine: two gateways, a matcher and a publisher, each on its own thread.
//!
//! Usage: `engine [ORDERS]`. Then try `ringtape hist match` and `ringtape slowest match`.

mod book;
mod gateway;

use book::{Book, Fill, Request};
use ringtape::{Bytes, count, debug, gauge, histogram, info, span};
use std::{
    error::Error,
    io::Write,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread,
};

const GATEWAYS: u64 = 2;
const QUEUE: usize = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let orders: u64 = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|_| format!("{text:?} is not a number of orders"))?,
        None => 1_000_000,
    };
    ringtape::init()?;
    info!("opening for {orders} orders");

    let (requests, to_match) = sync_channel(QUEUE);
    let (fills, to_publish) = sync_channel(QUEUE);
    let named = |name: String| thread::Builder::new().name(name);
    for number in 0..GATEWAYS {
        let (ids, requests) = ((number..orders).step_by(GATEWAYS as usize), requests.clone());
        named(format!("gateway-{number}")).spawn(move || gateway::run(number, ids, &requests))?;
    }
    drop(requests);
    named("matcher".into()).spawn(move || match_all(&to_match, &fills))?;
    let publisher = named("publisher".into()).spawn(move || publish(&to_publish))?;

    let volume = publisher.join().map_err(|_| "the publisher panicked")?;
    ringtape::totals::sample_memory();
    info!("closing after {volume} shares");
    println!("{orders} orders, {volume} shares traded");
    Ok(())
}

fn match_all(requests: &Receiver<Request>, fills: &SyncSender<Fill>) {
    // This is the thread whose history matters most.
    ringtape::warm_thread_with(8 << 20);
    let (mut book, mut new_fills) = (Book::default(), Vec::new());
    for request in requests {
        match request {
            Request::New(order) => {
                let _span = span!("match", "order {id}", id = order.id);
                book.submit(order, &mut new_fills);
            }
            Request::Cancel(id) => book.cancel(id),
        }
        gauge!("resting orders", book.resting());
        if new_fills.drain(..).any(|fill| fills.send(fill).is_err()) {
            return;
        }
    }
}

/// Returns how many shares were traded.
fn publish(fills: &Receiver<Fill>) -> u64 {
    ringtape::warm_thread();
    let (mut volume, mut line) = (0, Vec::new());
    for Fill { taker, maker, price, quantity } in fills {
        line.clear();
        let _ = writeln!(line, "FILL|{taker}|{maker}|{price}|{quantity}");
        debug!("published fill of order {id}", id = taker);
        count!("published", Bytes(line.len() as u64));
        histogram!("fill size", quantity);
        volume += u64::from(quantity);
    }
    volume
}
