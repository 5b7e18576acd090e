use core::time::Duration;
use std::vec::Vec;

use super::*;
use crate::{GroupKeys, Id};

struct End {
    connection: Connection,
    groups: Vec<(u8, GroupKeys)>,
}

/// What an event says, without its borrow.
type Heard = Result<Vec<std::string::String>, Error>;

fn heard(events: &[Event<'_>]) -> Heard {
    Ok(events.iter().map(|event| std::format!("{event:?}")).collect())
}

fn listed(groups: &[(u8, GroupKeys)]) -> impl Iterator<Item = (u8, &GroupKeys)> + Clone {
    groups.iter().map(|(number, keys)| (*number, keys))
}

impl End {
    /// Everything that is due, and then `frames`.
    fn send(&mut self, frames: &[Frame<'_>]) -> Vec<u8> {
        let mut bytes = self.connection.poll_handshake().unwrap_or_default().to_vec();
        let mut buffer = [0; MIN_RECORD + RECORD_OVERHEAD];
        if let Some(mut record) = self.connection.start_record(&mut buffer, listed(&self.groups)) {
            assert!(frames.iter().all(|frame| record.push(frame)));
            let length = record.len();
            let length = self.connection.seal(&mut buffer, length).unwrap();
            bytes.extend(&buffer[..length]);
        }
        bytes
    }

    fn receive(&mut self, mut bytes: Vec<u8>) -> Heard {
        let mut events = Vec::new();
        while !bytes.is_empty() {
            let (used, received) = self.connection.handle_bytes(&mut bytes, listed(&self.groups))?;
            assert_ne!(used, 0);
            if let Received::Record(mut frames) = received {
                while let Some(event) = self.connection.poll_event(&mut frames, listed(&self.groups))? {
                    events.extend(heard(&[event])?);
                }
            }
            bytes.drain(..used);
        }
        Ok(events)
    }
}

/// Two ends, each with groups given as its number and the byte of the secret. The dialler has read
/// the second handshake message.
fn ends(dialler: &[(u8, u8)], listener: &[(u8, u8)]) -> Result<(End, End), Error> {
    let [ours, theirs] = [dialler, listener]
        .map(|groups| groups.iter().map(|&(number, byte)| (number, GroupKeys::new(&[byte; 32]))).collect::<Vec<_>>());
    let (alice, bob, hello) = (Identity::new([1; 32]), Identity::new([2; 32]), Hello::new(1, 17500));
    let connection = Connection::initiator(&alice, &ours[0].1, hello, [3; 32], Ciphers::PORTABLE);
    let mut dialler = End { connection, groups: ours };
    let mut listener =
        End { connection: Connection::responder(&bob, hello, [4; 32], Ciphers::PORTABLE), groups: theirs };
    listener.receive(dialler.send(&[]))?;
    dialler.receive(listener.send(&[]))?;
    Ok((dialler, listener))
}

fn linked() -> (End, End) {
    let (mut dialler, mut listener) = ends(&[(0, 7)], &[(5, 7)]).unwrap();
    listener.receive(dialler.send(&[])).unwrap();
    dialler.receive(listener.send(&[])).unwrap();
    listener.receive(dialler.send(&[])).unwrap();
    (dialler, listener)
}

fn open(channel: u32, group: u8) -> Frame<'static> {
    Frame::Open { channel, group, content: Id([9; 20]), length: 0, piece_length: 0 }
}

#[test]
fn only_shared_groups_are_proved_and_their_numbers_are_mapped() {
    let (mut dialler, mut listener) = ends(&[(0, 7), (1, 8), (2, 9)], &[(31, 9), (4, 6), (3, 7)]).unwrap();
    let rpc = |group| Frame::Rpc { group, message: b"?" };
    let custom = |group| Frame::Custom { kind: 1, group, payload: b"!" };
    let bytes = dialler.send(&[rpc(0), rpc(1), custom(1), custom(2), open(0, 2), open(2, 1)]);
    let expected = [
        Event::Proved { group: 3 },
        Event::Proved { group: 31 },
        Event::Frame(rpc(3)),
        Event::Frame(custom(31)),
        Event::Frame(open(0, 31)),
        Event::Forbidden { channel: 2 },
    ];
    assert_eq!(listener.receive(bytes), heard(&expected));
    assert_eq!(listener.connection.groups().collect::<Vec<_>>(), [3, 31]);
}

#[test]
fn a_stranger_gets_no_answer() {
    assert_eq!(ends(&[(0, 7)], &[(0, 8)]).err(), Some(Error::Foreign));
}

#[test]
fn nothing_but_goodbye_counts_before_a_proof() {
    let (mut dialler, mut listener) = ends(&[(0, 7)], &[(0, 7)]).unwrap();
    dialler.groups.clear();
    let goodbye = Frame::Goodbye { leaving: true };
    let bytes = dialler.send(&[Frame::Data { channel: 0, bytes: b"x" }, Frame::Close { channel: 0 }, goodbye]);
    assert_eq!(listener.receive(bytes), heard(&[Event::Frame(goodbye)]));
}

#[test]
fn a_proof_cannot_be_sent_back_to_its_maker() {
    let (mut dialler, mut listener) = ends(&[(0, 7)], &[(0, 7)]).unwrap();
    let keys = dialler.groups.remove(0).1;
    let proof = keys.proof(&dialler.connection.terms().unwrap().hash, Role::Responder);
    assert_eq!(listener.receive(dialler.send(&[Frame::Proof { group: 0, proof }])), heard(&[]));
}

#[test]
fn a_group_joined_later_is_proved_in_both_directions_and_then_the_ends_fall_silent() {
    let (mut dialler, mut listener) = linked();
    for (end, number) in [(&mut dialler, 1), (&mut listener, 2)] {
        assert!(!end.connection.wants_to_send());
        end.groups.push((number, GroupKeys::new(&[8; 32])));
    }
    listener.connection.prove(2);
    assert_eq!(dialler.receive(listener.send(&[])), heard(&[Event::Proved { group: 1 }]));
    assert_eq!(listener.receive(dialler.send(&[])), heard(&[Event::Proved { group: 2 }]));
    assert_eq!(dialler.receive(listener.send(&[])), heard(&[]));
    assert!(!dialler.connection.wants_to_send() && !listener.connection.wants_to_send());
}

#[test]
fn no_frame_overtakes_a_proof_that_did_not_fit() {
    let (mut dialler, _) = ends(&[(0, 7), (1, 8)], &[(0, 7)]).unwrap();
    let mut buffer = [0; RECORD_OVERHEAD + 40];
    assert!(dialler.connection.start_record(&mut buffer, listed(&dialler.groups)).is_none());
    dialler.connection.poll_handshake();
    let fits = [(); 2].map(|()| {
        let mut record = dialler.connection.start_record(&mut buffer, listed(&dialler.groups)).unwrap();
        (record.len(), record.push(&Frame::Close { channel: 0 }))
    });
    assert_eq!(fits, [(21, false), (21, true)]);
}

#[test]
fn each_end_numbers_its_own_channels_and_an_open_with_the_other_parity_ends_the_connection() {
    let (mut dialler, mut listener) = linked();
    let numbers = [&mut dialler, &mut listener].map(|end| [(); 2].map(|()| end.connection.next_channel().unwrap()));
    assert_eq!(numbers, [[0, 2], [1, 3]]);
    assert_eq!(listener.receive(dialler.send(&[open(1, 0)])), Err(Error::Frame));
    assert_eq!(listener.receive(dialler.send(&[open(4, 0)])), Err(Error::Frame));
    assert_eq!(listener.send(&[]), []);
}

#[test]
fn the_ciphers_can_work_apart_from_the_connection() {
    let (mut dialler, mut listener) = linked();
    let Link { mut opener, .. } = listener.connection.take_link().unwrap();
    assert!(listener.connection.take_link().is_none());
    let mut bytes = dialler.send(&[open(0, 0)]);
    let plaintext = opener.open(&mut bytes).unwrap().unwrap().plaintext;
    let event = listener.connection.poll_event(&mut Frames::new(&bytes[plaintext]), listed(&listener.groups));
    assert_eq!(event, Ok(Some(Event::Frame(open(0, 5)))));
    assert_eq!(listener.connection.seal(&mut [0; 64], 0), Err(Error::NoKeys));
}

#[test]
fn a_gap_is_filled_after_its_frame_is_written() {
    let (mut dialler, mut listener) = linked();
    let mut buffer = [0; 64];
    let mut record = dialler.connection.start_record(&mut buffer, listed(&dialler.groups)).unwrap();
    assert_eq!(record.push_data(2, |_| 0), None);
    let (gap, length) = (record.push_data(2, |_| 5).unwrap(), record.len());
    buffer[gap].copy_from_slice(b"block");
    let length = dialler.connection.seal(&mut buffer, length).unwrap();
    let expected = heard(&[Event::Frame(Frame::Data { channel: 2, bytes: b"block" })]);
    assert_eq!(listener.receive(buffer[..length].to_vec()), expected);
}

#[test]
fn queued_frames_are_taken_whole() {
    let mut queue = [0; 24];
    queue.chunks_mut(8).for_each(|frame| _ = Frame::Close { channel: 1 }.encode(frame));
    let taken = [7, 8, 23, 24, 99].map(|room| Record::new(&mut [0; 128], room).unwrap().push_encoded(&queue));
    assert_eq!(taken, [0, 8, 16, 24, 24]);
}

#[test]
fn aes_is_offered_only_with_a_cipher_for_it() {
    let mut hello = Hello::new(1, 1);
    hello.aes = true;
    assert!(!Ciphers::PORTABLE.offer(hello).aes);
    assert!(Ciphers::new(ChaCha20Poly1305::new, Some(ChaCha20Poly1305::new)).offer(Hello::new(1, 1)).aes);
}

#[test]
fn of_two_links_that_cross_the_lower_hash_stays_and_otherwise_the_newer() {
    let terms = *linked().0.connection.terms().unwrap();
    let [low, high] = [0, 1].map(|byte| Terms { hash: [byte; 32], ..terms });
    let restarted = Terms { hello: Hello::new(2, 17500), ..high };
    let soon = Duration::from_millis(1999);
    assert!(low.outlasts(&high, soon));
    assert!(!high.outlasts(&low, soon) && !low.outlasts(&high, CROSSING) && !low.outlasts(&restarted, soon));
}
