//! lanfirst's own formats.

use std::sync::LazyLock;

use lanfirst_core::announce::{self, Refusal, Validator};
use lanfirst_core::link::{
    Ciphers, Connection, Error, Event, Frame, Frames, Hello, Identity, Link, RECORD_HEADER, RECORD_OVERHEAD,
};
use lanfirst_core::{GroupKeys, Instant, inquiry, kad};

const OUR_NUMBER: u8 = 5;

static GROUP: LazyLock<GroupKeys> = LazyLock::new(|| GroupKeys::new(&[7; 32]));
static IDENTITIES: LazyLock<[Identity; 2]> = LazyLock::new(|| [1, 2].map(|byte| Identity::new([byte; 32])));

/// Reads what the first byte selects: an announcement, an RPC, frames, a record, a message of the
/// handshake, or frames on a connection.
pub fn link(input: &[u8]) {
    match input {
        [0, datagram @ ..] => announcement(datagram),
        [1, message @ ..] => rpc(message),
        [2, plaintext @ ..] => frames(plaintext),
        [3, bytes @ ..] => record(bytes),
        [4, turn @ 0..3, changes @ ..] => handshake((*turn).into(), changes),
        [5, plaintext @ ..] => events(plaintext),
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

fn inquiry(bytes: &[u8]) {
    let Ok(message) = inquiry::Message::decode(bytes) else { return };
    let mut buffer = vec![0; bytes.len()];
    let length = message.encode(&mut buffer).expect("a message does not grow");
    assert_eq!(inquiry::Message::decode(&buffer[..length]), Ok(message));
}

fn frames(plaintext: &[u8]) {
    let (mut frames, mut buffer) = (Frames::new(plaintext), vec![0; plaintext.len()]);
    for frame in frames.by_ref().map_while(Result::ok) {
        let length = frame.encode(&mut buffer).expect("a frame does not grow");
        assert!(Frames::new(&buffer[..length]).eq([Ok(frame)]));
        match frame {
            Frame::Rpc { message, .. } => rpc(message),
            Frame::Inquiry { message, .. } => inquiry(message),
            _ => {}
        }
    }
    assert_eq!(frames.next(), None, "a frame after an error");
}

/// Sealed bytes open as they were. Taken as a record, they open only if they are that very record.
fn record(bytes: &[u8]) {
    let [mut ours, mut theirs] = shake(3).0.map(|mut end| end.take_link().expect("three messages have passed"));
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
    match receive(receiver, &bytes) {
        Ok(0) => assert!(!bytes.starts_with(&genuine)),
        Ok(length) => assert_eq!(bytes[..length], genuine),
        Err(_) => {
            assert!(!bytes.starts_with(&genuine) && receive(receiver, &genuine).is_err());
            assert!(receiver.poll_handshake().is_none() && receiver.terms().is_none());
        }
    }
}

/// Whatever a member sends, each group that comes out is one that it has proved.
fn events(plaintext: &[u8]) {
    let ([dialler, mut listener], _) = shake(3);
    let terms = dialler.terms().expect("three messages have passed");
    let mut proof = [0; 32];
    let length = Frame::Proof { group: 1, proof: GROUP.proof(&terms.hash, terms.role) }.encode(&mut proof);
    for (record, is_member) in [(plaintext, false), (&proof[..length.expect("a proof fits")], true), (plaintext, true)]
    {
        let mut frames = Frames::new(record);
        while let Ok(Some(event)) = listener.poll_event(&mut frames, [(OUR_NUMBER, &*GROUP)]) {
            match event {
                Event::Proved { group }
                | Event::Frame(Frame::Inquiry { group, .. })
                | Event::Frame(Frame::Rpc { group, .. } | Frame::Open { group, .. } | Frame::Custom { group, .. }) => {
                    assert!(is_member && group == OUR_NUMBER);
                }
                Event::Forbidden { .. } | Event::Frame(Frame::Goodbye { .. }) => {}
                Event::Frame(_) => assert!(is_member),
            }
        }
    }
}

/// Both ends after so many messages have passed, and the next message.
fn shake(turns: usize) -> ([Connection; 2], Vec<u8>) {
    let mut ends = [
        Connection::initiator(&IDENTITIES[0], &GROUP, Hello::new(1, 17500), [3; 32], Ciphers::PORTABLE),
        Connection::responder(&IDENTITIES[1], Hello::new(2, 17500), [4; 32], Ciphers::PORTABLE),
    ];
    let mut message = ends[0].poll_handshake().unwrap_or_default();
    for turn in 0..turns {
        let receiver = &mut ends[1 - turn % 2];
        assert_eq!(receive(receiver, &message), Ok(message.len()));
        message = receiver.poll_handshake().unwrap_or_default();
    }
    (ends, message.to_vec())
}

fn receive(end: &mut Connection, bytes: &[u8]) -> Result<usize, Error> {
    end.handle_bytes(&mut bytes.to_vec(), [(OUR_NUMBER, &*GROUP)]).map(|(used, _)| used)
}
