//! A gateway, whose clients are simulated: they quote around one price, and cancel stale orders.

use crate::book::{Order, Request, Side};
use ringtape::{count, debug, info};
use std::{collections::VecDeque, sync::mpsc::SyncSender};

/// In cents.
const FAIR_PRICE: u32 = 10_125;
/// A client cancels an order once this many newer ones have been sent.
const PATIENCE: usize = 20_000;

pub fn run(number: u64, ids: impl Iterator<Item = u64>, requests: &SyncSender<Request>) {
    ringtape::warm_thread();
    info!("gateway {number} is up");
    let (mut random, mut sent) = (fastrand::Rng::with_seed(number), VecDeque::new());
    for id in ids {
        let side = if random.bool() { Side::Buy } else { Side::Sell };
        // One order in eight stays away from the market.
        let caution = if random.u8(..8) == 0 { random.i32(5..200) } else { random.i32(-4..3) };
        let price =
            FAIR_PRICE.saturating_add_signed(if side == Side::Buy { -caution } else { caution });
        let order = Order { id, side, price, quantity: 100 * random.u32(1..10) };
        debug!("received order {id}: {side:?} {} at {price}", order.quantity);
        count!("orders");
        sent.push_back(id);
        let stale = (sent.len() > PATIENCE).then(|| sent.pop_front()).flatten();
        let mut all = [Request::New(order)].into_iter().chain(stale.map(Request::Cancel));
        if all.any(|request| requests.send(request).is_err()) {
            return;
        }
    }
}
