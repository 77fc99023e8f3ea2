//! A Tokio TCP service that knows only `tracing`, `log` and `metrics`, recorded by ringtape. It
//! puts itself under load on loopback, and exits. With `--crash` it aborts on the way.
//!
//! ```sh
//! cargo run --release --example service --features log,metrics,tracing
//! ringtape stats
//! ringtape slowest request
//! ```

mod store;

use std::{env, error::Error, sync::atomic::Ordering};
use tracing_subscriber::layer::SubscriberExt;

const CLIENTS: u64 = 32;
const REQUESTS_EACH: u64 = 250;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    ringtape::Config::new().ring_size(16 << 20).init()?;
    ringtape::bridge::install_log()?;
    ringtape::bridge::install_metrics()?;
    let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
    tracing::subscriber::set_global_default(subscriber)?;

    store::CRASHES.store(env::args().any(|word| word == "--crash"), Ordering::Relaxed);
    store::run_under_load(CLIENTS, REQUESTS_EACH).await?;
    println!("served {} requests; now try `ringtape stats`", CLIENTS * REQUESTS_EACH);
    Ok(())
}
