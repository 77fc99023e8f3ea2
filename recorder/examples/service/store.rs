//! A store of counters, and clients for it. A request is a line with a key, and the answer is a
//! line that says how often that key has been asked for. Two things make a few requests slow: a
//! replica that now and then answers late, and a compaction that blocks its executor.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream, tcp::WriteHalf},
    task::JoinSet,
};
use tracing::{Instrument, Span, field, info_span, instrument};

type Counts = Arc<Mutex<HashMap<String, u64>>>;

/// Whether the first compaction finds the disk full, and aborts.
pub static CRASHES: AtomicBool = AtomicBool::new(false);

/// Serves `clients` clients at once, each of which makes `requests` requests.
pub async fn run_under_load(clients: u64, requests: u64) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    log::info!(port = address.port(); "listening");
    let (mut tasks, counts) = (JoinSet::new(), Counts::default());
    for client in 0..clients {
        let stream = TcpStream::connect(address).await?;
        tasks.spawn(ask(stream, client, requests));
        let (stream, peer) = listener.accept().await?;
        tasks.spawn(connection(stream, peer, counts.clone()));
    }
    tasks.join_all().await.into_iter().collect()
}

#[instrument(skip(stream, counts), err)]
async fn connection(mut stream: TcpStream, peer: SocketAddr, counts: Counts) -> io::Result<()> {
    let open = metrics::gauge!("connections");
    open.increment(1);
    let served = serve(&mut stream, &counts).await;
    open.decrement(1);
    served
}

async fn serve(stream: &mut TcpStream, counts: &Counts) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let mut lines = BufReader::new(reader).lines();
    while let Some(key) = lines.next_line().await? {
        request(&key, counts, &mut writer).await?;
    }
    Ok(())
}

#[instrument(skip(counts, writer), fields(count = field::Empty))]
async fn request(key: &str, counts: &Counts, writer: &mut WriteHalf<'_>) -> io::Result<()> {
    let count = {
        let mut counts = counts.lock().expect("nothing panics with the lock");
        *counts.entry(key.to_owned()).and_modify(|count| *count += 1).or_insert(1)
    };
    Span::current().record("count", count);
    tokio::spawn(replicate(key.to_owned(), count).instrument(info_span!("task"))).await?;
    if key == "3/3" && count.is_multiple_of(20) {
        compact(counts).await;
    }
    writer.write_all(format!("{count}\n").as_bytes()).await?;
    tracing::debug!(key, count, "answered");
    metrics::counter!("requests", "key" => if count == 1 { "new" } else { "known" }).increment(1);
    Ok(())
}

#[instrument]
async fn replicate(key: String, count: u64) {
    match key == "7/7" && count == 10 {
        true => tokio::time::sleep(Duration::from_millis(120)).await,
        false => tokio::task::yield_now().await,
    }
}

#[instrument(skip_all)]
async fn compact(counts: &Counts) {
    counts.lock().expect("nothing panics with the lock").shrink_to_fit();
    if CRASHES.load(Ordering::Relaxed) {
        tracing::error!(error = %io::ErrorKind::StorageFull, "cannot save the counts");
        std::process::abort();
    }
    // It stands for a blocking write to a file.
    thread::sleep(Duration::from_millis(40));
}

async fn ask(mut stream: TcpStream, client: u64, requests: u64) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let mut answers = BufReader::new(reader).lines();
    let round_trip = metrics::histogram!("round_trip_seconds");
    for number in 0..requests {
        let start = Instant::now();
        writer.write_all(format!("{client}/{}\n", number % 10).as_bytes()).await?;
        answers.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        round_trip.record(start.elapsed());
    }
    log::info!("client {client} is done");
    Ok(())
}
