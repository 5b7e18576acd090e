//! The whole command against awkward HTTP servers and awkward neighbours, on loopback.

#![cfg(feature = "http")]

#[path = "../../../host/tests/support/http_server.rs"]
mod http_server;
#[path = "../support/office.rs"]
mod office;

mod admin;
mod cache;
mod copies;
mod curl;
mod fallback;
mod habits;
mod lists;
mod privacy;
mod run;
mod servers;
mod streams;
mod tls;
mod versions;

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use data_encoding::HEXLOWER;
use http_server::{File, HttpServer, Request, Response};
use office::{Office, Run, files_in, wait_for};
use sha2::{Digest, Sha256};

const PIECE: usize = 2 << 20;
const SIZE: usize = 4 * PIECE;

fn noise(length: usize, seed: u64) -> File {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    File::new(bytes)
}

fn sha256(file: &File) -> String {
    HEXLOWER.encode(&Sha256::digest(&file.bytes))
}

/// Whether it asks for more than a sample.
fn wants_body(request: &Request) -> bool {
    let length = |range: &str| {
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        Some(last.parse::<usize>().ok()? + 1 - first.parse::<usize>().ok()?)
    };
    request.method == "GET" && request.header("Range").and_then(length).is_none_or(|length| length > 16 << 10)
}

fn body_requests(server: &HttpServer) -> usize {
    server.requests().iter().filter(|request| wants_body(request)).count()
}

/// A server whose script is also told how many requests for the body came before.
fn staged(script: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> HttpServer {
    let bodies = AtomicUsize::new(0);
    HttpServer::start(move |request| script(request, bodies.fetch_add(wants_body(request).into(), SeqCst)))
}

/// A server that serves `first` until the function that comes with it is given another file.
fn changing(first: &File) -> (HttpServer, impl Fn(&File)) {
    let current = Arc::new(Mutex::new(first.clone()));
    let served = current.clone();
    (HttpServer::start(move |request| served.lock().unwrap().answer(request)), move |file: &File| {
        *current.lock().unwrap() = file.clone()
    })
}

/// `file` with other bytes in one place, which is too small for a sample to be likely to meet it.
fn patched(file: &File) -> File {
    let mut bytes = file.bytes.to_vec();
    bytes[SIZE / 2] ^= 1;
    File { bytes: bytes.into(), ..file.clone() }
}

/// Runs a `get` with `holder` as its neighbour.
fn get_beside(office: &Office, machine: &str, holder: &Run, arguments: &str) -> Run {
    office.start(machine, &format!("get {arguments} --peer {}", holder.address()))
}
