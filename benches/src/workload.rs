//! The events that are measured.

use std::{fmt::Write, hint::black_box};

#[inline(always)]
pub fn standard(i: u64) {
    ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
}

pub fn write_standard(i: u64, out: &mut String) {
    let _ = write!(out, "EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
}

const USERS: [&str; 5] = ["amelie", "bartholomew", "chidi", "dagný", "eun-ji"];
const PATHS: [&str; 7] = [
    "/",
    "/api/v2/orders",
    "/api/v2/orders/open?venue=XNYS&limit=100",
    "/static/css/main.4f9a1c.css",
    "/healthz",
    "/api/v2/accounts/settlement/instructions",
    "/login",
];
const AGENTS: [&str; 3] = ["curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101", "probe"];

fn request(i: u64) -> (&'static str, &'static str, &'static str) {
    let mixed = (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
    (USERS[mixed % 5], PATHS[mixed % 7], AGENTS[mixed % 3])
}

/// Three strings, of 50 bytes together on average, in an order that cannot be predicted.
#[inline(always)]
pub fn strings(i: u64) {
    let (user, path, agent) = request(i);
    ringtape::info!("request {i} by {user} for {path} with {agent}");
}

pub fn write_strings(i: u64, out: &mut String) {
    let (user, path, agent) = request(i);
    let _ = write!(out, "request {i} by {user} for {path} with {agent}");
}

#[derive(ringtape::Record)]
struct Quote {
    id: u64,
    bid: f64,
    ask: f64,
    bid_size: u32,
    ask_size: u32,
    venue: u16,
}

#[inline(always)]
pub fn structure(i: u64) {
    let (bid, size) = (i as f64 * 0.25, i as u32);
    let quote =
        Quote { id: i, bid, ask: bid + 0.5, bid_size: size, ask_size: !size, venue: i as u16 };
    ringtape::info!("{quote:?}");
}

pub fn number_and_string() -> impl FnMut(u64) {
    let text = black_box("XNYS:ACME-2026-12-C-0105");
    move |i| ringtape::info!("order {} for {}", i as u32, text)
}

/// Times of a few hundred nanoseconds to a few microseconds, in no order.
#[inline(always)]
pub fn latency(i: u64) -> u64 {
    200 + (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52)
}

/// `standard` or `strings`.
pub fn by_name(name: &str) -> crate::measure::Batch<'static> {
    use crate::measure::batch;
    if name == "strings" { batch(strings) } else { batch(standard) }
}
