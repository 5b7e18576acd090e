//! The core's small machines, and the ciphers and the hash that bound a transfer.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;
use std::net::SocketAddr;
use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, Refusal, Validator};
use lanfirst_core::bt::{AllowedFast, Block, Decoder, FastSeed, Message, Part};
use lanfirst_core::kad::{Bucket, Contact, Table};
use lanfirst_core::link::{Aead, ChaCha20Poly1305, Handshake, Hello, Identity, Link, RECORD_OVERHEAD, Session};
use lanfirst_core::{DuplicateWindow, GroupKeys, Id, Instant};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use sha1::{Digest, Sha1};

/// The size of a node's duplicate window.
const WINDOW: usize = 64;
/// The size of a block on a link.
const BIG_BLOCK: usize = 128 << 10;

criterion_group! {
    name = machines;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = announcements, window, closest, allowed_fast, peer_wire, bulk
}
criterion_main!(machines);

fn announcements(criterion: &mut Criterion) {
    let (ours, theirs) = (GroupKeys::new(&[1; 32]), GroupKeys::new(&[2; 32]));
    let seek = Announcement { kind: Kind::Seek, message_id: 1, nonce: 2, port: 17500, round: 0 };
    let [authentic, foreign] = [&ours, &theirs].map(|keys| seek.encode([keys], &mut [0; MAX_SIZE]).to_vec());
    let cases = [
        ("accepted", &authentic[..], Duration::from_secs(6), None),
        ("duplicate", &authentic, Duration::ZERO, Some(Refusal::Duplicate)),
        ("foreign", &foreign, Duration::ZERO, Some(Refusal::Foreign)),
        ("noise", br#"{"port": 17500}"#, Duration::ZERO, Some(Refusal::Type)),
    ];
    for (name, datagram, pause, refusal) in cases {
        let (mut validator, mut now) = (Validator::<WINDOW>::default(), Instant::ZERO);
        let _ = validator.check(now, 17500, datagram, [&ours]);
        criterion.bench_function(&format!("announcement/{name}"), |bencher| {
            bencher.iter(|| {
                now = now + pause;
                assert_eq!(validator.check(now, 17500, black_box(datagram), [&ours]).err(), refusal);
            });
        });
    }
}

fn window(criterion: &mut Criterion) {
    let (mut window, mut id) = (DuplicateWindow::<WINDOW>::default(), 0);
    criterion.bench_function("duplicate window/insert when full", |bencher| {
        bencher.iter(|| {
            id += 1;
            assert!(window.insert(Instant::ZERO, black_box(id)));
        });
    });
}

fn closest(criterion: &mut Criterion) {
    let id = |number: u32| Id::of_name(&number.to_be_bytes());
    let targets: Vec<Id> = (100_000..101_024).map(id).collect();
    let mut table = Table::new(id(0), vec![Bucket::new(); 12]);
    for number in 1..10_000 {
        table.observe(Instant::ZERO, Contact { id: id(number), address: SocketAddr::from(([192, 0, 2, 1], 17500)) });
    }
    let mut targets = targets.iter().cycle();
    criterion.bench_function(&format!("closest 20/of {} contacts", table.len()), |bencher| {
        bencher.iter(|| targets.next().map(|target| table.closest(target)));
    });
}

fn allowed_fast(criterion: &mut Criterion) {
    let receiver = FastSeed::of_destination_hash(&[0x5c; 32]);
    criterion.bench_function("allowed fast/10 of 1313", |bencher| {
        bencher.iter(|| AllowedFast::new(black_box(receiver), &Id([0xaa; 20]), black_box(1313), black_box(10)));
    });
}

fn peer_wire(criterion: &mut Criterion) {
    let payload = vec![0; 16 << 10];
    let request = Message::Request(Block { piece: 7, begin: 0, length: 16 << 10 });
    let piece = Message::Piece { piece: 7, begin: 0, data: Part::whole(&payload) };
    for (name, message) in [("request", request), ("piece", piece)] {
        criterion.bench_function(&format!("peer wire/encode {name}"), |bencher| {
            bencher.iter(|| black_box(&message).encode(|bytes| _ = black_box(bytes)));
        });
        let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
        message.encode(|part| bytes.extend_from_slice(part));
        criterion.bench_function(&format!("peer wire/decode {name}"), |bencher| {
            bencher.iter(|| decoder.decode(&mut black_box(&bytes[..])).unwrap().unwrap());
        });
    }
}

fn bulk(criterion: &mut Criterion) {
    records(criterion, "ChaCha20-Poly1305", ChaCha20Poly1305::new);
    records(criterion, "AES-256-GCM", Aes::new);
    let block = vec![1; BIG_BLOCK];
    let mut group = criterion.benchmark_group("SHA-1");
    group.throughput(Throughput::Bytes(BIG_BLOCK as u64));
    group.bench_function("128 KiB", |bencher| bencher.iter(|| Sha1::digest(black_box(&block))));
}

fn records<A: Aead>(criterion: &mut Criterion, name: &str, keyed: fn(&[u8; 32]) -> A) {
    let mut record = vec![0; BIG_BLOCK + RECORD_OVERHEAD];
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Bytes(BIG_BLOCK as u64));

    let [ours, _] = sessions();
    let mut sealer = Link::new(ours, keyed).sealer;
    group.bench_function("seal 128 KiB", |bencher| bencher.iter(|| sealer.seal(&mut record, BIG_BLOCK).unwrap()));

    let [ours, theirs] = sessions();
    let (mut sealer, mut opener) = (Link::new(ours, keyed).sealer, Link::new(theirs, keyed).opener);
    let mut sealed = || {
        sealer.seal(&mut record, BIG_BLOCK).unwrap();
        record.clone()
    };
    group.bench_function("open 128 KiB", |bencher| {
        bencher.iter_batched_ref(&mut sealed, |record| opener.open(record).unwrap().unwrap(), BatchSize::PerIteration);
    });
}

fn sessions() -> [Session; 2] {
    let (keys, mut hello) = (GroupKeys::new(&[7; 32]), Hello::new(1, 17500));
    hello.max_record = BIG_BLOCK as u32;
    let mut dialler = Handshake::initiator(&Identity::new([1; 32]), &keys, hello, [3; 32]);
    let mut listener = Handshake::responder(&Identity::new([2; 32]), hello, [4; 32]);
    while let Some(message) = dialler.poll_transmit() {
        listener.handle_bytes(&message, [&keys]).unwrap();
        if let Some(reply) = listener.poll_transmit() {
            dialler.handle_bytes(&reply, [&keys]).unwrap();
        }
    }
    [dialler, listener].map(|mut end| end.poll_session().unwrap())
}

/// The cipher that a host brings.
struct Aes(LessSafeKey);

impl Aes {
    fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).unwrap()))
    }
}

impl Aead for Aes {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        let tag = self.0.seal_in_place_separate_tag(Nonce::assume_unique_for_key(*nonce), Aad::from(associated), text);
        tag.unwrap().as_ref().try_into().unwrap()
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        let nonce = Nonce::assume_unique_for_key(*nonce);
        self.0.open_in_place_separate_tag(nonce, Aad::from(associated), (*tag).into(), text, 0..).is_ok()
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        *self = Self::new(key);
    }
}
