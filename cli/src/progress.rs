//! Saying how downloads are going: as a bar on a terminal, as a plain line now and then without one, and as JSON.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use async_io::Timer;
use indicatif::HumanDuration;
use lanfirst_host::{Download, Waiting};
use serde_json::json;

use crate::console::{bytes, console};

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_EVENT: u32 = 2;
const TICKS_PER_LINE: u32 = 20;
/// The rate is that of so many ticks.
const RATE_TICKS: usize = 12;
/// After this long without a byte, it says what it is waiting for.
const STALL: Duration = Duration::from_millis(1500);

/// How far some downloads have come.
#[derive(Default)]
pub struct Reading {
    name: String,
    pub length: Option<u64>,
    pub lan_bytes: u64,
    pub origin_bytes: u64,
    pub reused_bytes: u64,
    pending_bytes: u64,
    waiting: Waiting,
}

pub struct Meter {
    /// How many bytes had crossed a network at each of the last ticks.
    history: VecDeque<(Instant, u64)>,
    moved: Instant,
}

impl Reading {
    pub fn of<'a>(name: String, downloads: impl IntoIterator<Item = &'a Download>) -> Self {
        let mut sum = Self { name, ..Self::default() };
        for download in downloads {
            let progress = download.progress();
            sum.length = progress.length;
            sum.lan_bytes += progress.lan_bytes;
            sum.origin_bytes += progress.origin_bytes;
            sum.reused_bytes += progress.reused_bytes;
            sum.pending_bytes += progress.pending_bytes;
            if sum.waiting == Waiting::Turn {
                sum.waiting = download.waiting_for();
            }
        }
        sum
    }

    /// What was on this machine already says nothing about the speed.
    fn fetched(&self) -> u64 {
        self.lan_bytes + self.origin_bytes + self.pending_bytes
    }
}

impl Meter {
    pub fn new() -> Self {
        Self { history: [(Instant::now(), 0)].into(), moved: Instant::now() }
    }

    /// Goes on until it is dropped.
    pub async fn show<Never>(mut self, read: impl Fn() -> Reading) -> Never {
        for tick in (1..=TICKS_PER_LINE).cycle() {
            Timer::after(TICK).await;
            let (reading, console) = (read(), console());
            let (rate, stall) = self.measure(Instant::now(), reading.fetched());
            let (position, awaited) =
                (reading.fetched() + reading.reused_bytes, stall.map(|_| awaited(reading.waiting)));
            let line = describe(&reading, rate, stall);
            if !console.progress(&reading.name, position, reading.length, &line) && tick == TICKS_PER_LINE {
                console.note(format_args!("{}: {line}", reading.name));
            }
            if tick % TICKS_PER_EVENT == 0 && !console.is_quiet() {
                let _ = console.json(&json!({
                    "event": "progress",
                    "name": reading.name,
                    "bytes": position,
                    "length": reading.length,
                    "lan_bytes": reading.lan_bytes,
                    "origin_bytes": reading.origin_bytes,
                    "rate": rate,
                    "waiting_for": awaited,
                }));
            }
        }
        std::future::pending().await
    }

    /// Gives the bytes a second, and for how long nothing has moved if that is long.
    fn measure(&mut self, now: Instant, fetched: u64) -> (u64, Option<Duration>) {
        if self.history.back().is_some_and(|(_, before)| *before != fetched) {
            self.moved = now;
        }
        // The wait for the first byte is no part of the rate.
        self.history.retain(|(_, before)| *before > 0 || fetched > 0);
        if self.history.len() > RATE_TICKS {
            self.history.pop_front();
        }
        self.history.push_back((now, fetched));
        let ((then, before), stall) = (self.history[0], Some(now - self.moved).filter(|stall| *stall >= STALL));
        let rate = fetched.saturating_sub(before) as f64 / (now - then).max(TICK).as_secs_f64();
        (if stall.is_some() { 0 } else { rate as u64 }, stall)
    }
}

fn describe(reading: &Reading, rate: u64, stall: Option<Duration>) -> String {
    let position = reading.fetched() + reading.reused_bytes;
    let total = reading.length.map(|length| format!(" of {}", bytes(length))).unwrap_or_default();
    let seconds_left = reading.length.and_then(|length| length.saturating_sub(position).checked_div(rate));
    let left =
        seconds_left.map(|seconds| format!(", {:#} left", HumanDuration(Duration::from_secs(seconds.min(1 << 30)))));
    let state = match stall {
        Some(stall) => format!("waiting for {} ({} s)", awaited(reading.waiting), stall.as_secs()),
        None => format!("{}/s{}", bytes(rate), left.unwrap_or_default()),
    };
    format!(
        "{}{total}, {state}; neighbours {}, origin {}",
        bytes(position),
        bytes(reading.lan_bytes),
        bytes(reading.origin_bytes)
    )
}

fn awaited(waiting: Waiting) -> &'static str {
    match waiting {
        Waiting::Neighbours => "neighbours",
        Waiting::Origin => "the origin",
        Waiting::Disk => "the disk",
        Waiting::Reader => "the reader",
        _ => "its turn",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_leaves_out_the_first_wait_and_a_stall_is_named() {
        let (mut meter, start) = (Meter::new(), Instant::now());
        let readings =
            (1..=30).map(|tick: u32| meter.measure(start + TICK * tick, 1000 * u64::from(tick.clamp(4, 20) - 4)));
        let readings: Vec<_> = readings.collect();
        assert_eq!([4, 19].map(|tick| readings[tick]), [(4000, None); 2]);
        assert_eq!(readings[29], (0, Some(TICK * 10)));
        let reading =
            Reading { length: Some(9000), origin_bytes: 1000, waiting: Waiting::Origin, ..Reading::default() };
        assert!(describe(&reading, 4000, None).starts_with("1.00 kB of 9.00 kB, 4.00 kB/s, 2s left"));
        assert!(describe(&reading, 0, Some(TICK * 10)).contains("waiting for the origin (2 s)"));
    }
}
