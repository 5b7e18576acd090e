//! lanfirst's own formats.

use std::sync::LazyLock;

use lanfirst_core::announce::{self, Refusal, Validator};
use lanfirst_core::link::{Frame, Frames, Handshake, Hello, Identity, Link, RECORD_HEADER, RECORD_OVERHEAD, Session};
use lanfirst_core::{GroupKeys, Instant, kad};

static GROUP: LazyLock<GroupKeys> = LazyLock::new(|| GroupKeys::new(&[7; 32]));
static IDENTITIES: LazyLock<[Identity; 2]> = LazyLock::new(|| [1, 2].map(|byte| Identity::new([byte; 32])));
static SESSIONS: LazyLock<[Session; 2]> =
    LazyLock::new(|| shake(3).0.map(|end| end.session().expect("three messages have passed")));

/// Reads what the first byte selects: an announcement, an RPC, frames, a record or a message of the
/// handshake.
pub fn link(input: &[u8]) {
    match input {
        [0, datagram @ ..] => announcement(datagram),
        [1, message @ ..] => rpc(message),
        [2, plaintext @ ..] => frames(plaintext),
        [3, bytes @ ..] => record(bytes),
        [4, turn @ 0..3, changes @ ..] => handshake((*turn).into(), changes),
        _ => {}
    }
}

fn announcement(datagram: &[u8]) {
    let mut validator = Validator::<2>::default();
    let mut check = || validator.check(Instant::ZERO, 17500, datagram, [&*GROUP]);
    let first = check();
    assert_eq!(check(), first.and(Err(Refusal::Duplicate)));
    if let Ok(heard) = first {
        let mut buffer = [0; announce::MAX_SIZE];
        let (header, tag) = heard.announcement.encode([&*GROUP], &mut buffer).split_last_chunk::<16>().expect("a tag");
        assert!(datagram.strip_prefix(header).is_some_and(|tags| tags.as_chunks().0.contains(tag)));
    }
}

fn rpc(bytes: &[u8]) {
    let Ok(message) = kad::Message::decode(bytes) else { return };
    let mut buffer = [0; kad::MAX_MESSAGE];
    let length = message.encode(&mut buffer).expect("every message fits");
    assert!(length <= bytes.len());
    assert_eq!(kad::Message::decode(&buffer[..length]), Ok(message));
}

fn frames(plaintext: &[u8]) {
    let (mut frames, mut buffer) = (Frames::new(plaintext), vec![0; plaintext.len()]);
    for frame in frames.by_ref().map_while(Result::ok) {
        let length = frame.encode(&mut buffer).expect("a frame does not grow");
        assert!(Frames::new(&buffer[..length]).eq([Ok(frame)]));
        if let Frame::Rpc { message, .. } = frame {
            rpc(message);
        }
    }
    assert_eq!(frames.next(), None, "a frame after an error");
}

/// Sealed bytes open as they were. Taken as a record, they open only if they are that very record.
fn record(bytes: &[u8]) {
    let [mut ours, mut theirs] = SESSIONS.each_ref().map(Link::portable);
    let seal = |link: &mut Link, text: &[u8]| {
        let mut buffer = [&[0; RECORD_HEADER][..], text, &[0; RECORD_OVERHEAD - RECORD_HEADER]].concat();
        link.sealer.seal(&mut buffer, text.len()).map(|_| buffer)
    };
    let mut buffer = bytes.to_vec();
    if let Ok(Some(opened)) = theirs.opener.open(&mut buffer) {
        assert_eq!(seal(&mut ours, &buffer[opened.plaintext]).as_deref(), Ok(&bytes[..opened.consumed]));
    }
    let Ok(mut sealed) = seal(&mut theirs, bytes) else { return assert!(bytes.len() > theirs.sealer.max_record()) };
    let opened = ours.opener.open(&mut sealed).expect("authentic").expect("whole");
    assert_eq!(&sealed[opened.plaintext], bytes);
}

/// Only the genuine message is taken, and nothing follows an error. The input is laid over that
/// message, which no fuzzer would find.
fn handshake(turn: usize, changes: &[u8]) {
    let (mut ends, genuine) = shake(turn);
    let bytes: Vec<u8> = changes.iter().zip(genuine.iter().cycle()).map(|(change, byte)| change ^ byte).collect();
    let receiver = &mut ends[1 - turn % 2];
    match receiver.handle_bytes(&bytes, [&*GROUP]) {
        Ok(0) => assert!(!bytes.starts_with(&genuine)),
        Ok(length) => assert_eq!(bytes[..length], genuine),
        Err(_) => {
            assert!(!bytes.starts_with(&genuine) && receiver.handle_bytes(&genuine, [&*GROUP]).is_err());
            assert!(receiver.poll_transmit().is_none() && receiver.session().is_none());
        }
    }
}

/// Both ends after so many messages have passed, and the next message.
fn shake(turns: usize) -> ([Handshake; 2], Vec<u8>) {
    let mut ends = [
        Handshake::initiator(&IDENTITIES[0], &GROUP, Hello::new(1, 17500), [3; 32]),
        Handshake::responder(&IDENTITIES[1], Hello::new(2, 17500), [4; 32]),
    ];
    let mut message = ends[0].poll_transmit().unwrap_or_default();
    for turn in 0..turns {
        let receiver = &mut ends[1 - turn % 2];
        assert_eq!(receiver.handle_bytes(&message, [&*GROUP]), Ok(message.len()));
        message = receiver.poll_transmit().unwrap_or_default();
    }
    (ends, message.to_vec())
}
