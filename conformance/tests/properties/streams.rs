//! However a stream is split, it gives the same result.

use lanfirst_conformance::strategies::{Split, splits, wire_messages};
use lanfirst_core::GroupKeys;
use lanfirst_core::bt::Decoder;
use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::i2p::sam::{self, Socket};
use lanfirst_core::link::{
    Cipher, Error, Handshake, Hello, Identity, Link, MAX_RECORD, MIN_RECORD, RECORD_HEADER, RECORD_OVERHEAD, Session,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Runs a handshake in which `tamper` may change each of the three messages.
fn shake(hellos: [Hello; 2], split: &Split, tamper: impl Fn(usize, &mut [u8])) -> Result<[Option<Session>; 2], Error> {
    let groups = [8, 9].map(|byte| GroupKeys::new(&[byte; 32]));
    let mut ends = [
        Handshake::initiator(&Identity::new([1; 32]), &groups[1], hellos[0], [3; 32]),
        Handshake::responder(&Identity::new([2; 32]), hellos[1], [4; 32]),
    ];
    for turn in 0..3 {
        let Some(mut message) = ends[turn % 2].poll_transmit() else { break };
        tamper(turn, &mut message);
        let mut buffer = Vec::new();
        for chunk in split.chunks(&message) {
            buffer.extend_from_slice(chunk);
            let consumed = ends[1 - turn % 2].handle_bytes(&buffer, &groups)?;
            buffer.drain(..consumed);
        }
    }
    Ok(ends.map(|mut end| end.poll_session()))
}

fn hellos() -> impl Strategy<Value = Hello> {
    (any::<(u64, u16, bool)>(), MIN_RECORD as u32..300_000).prop_map(|((nonce, port, aes), max_record)| {
        let mut hello = Hello::new(nonce, port);
        (hello.aes, hello.max_record) = (aes, max_record);
        hello
    })
}

fn sam_lines() -> impl Strategy<Value = String> {
    select(vec!["PING 1\n", "PING\r\n", "", "", "", "", "", "STREAM STATUS RESULT=TIMEOUT\n", "?\n"]).prop_map_into()
}

/// The events, the bytes for the bridge, and the stream's own bytes.
fn run_sam<'a>(
    mut socket: Socket,
    chunks: impl Iterator<Item = &'a [u8]>,
) -> (Vec<sam::Event>, Vec<u8>, Result<Vec<u8>, sam::Error>) {
    let (mut events, mut stream) = (Vec::new(), Vec::new());
    let outcome = chunks.into_iter().try_for_each(|mut chunk| {
        while let Some(event) = socket.handle_bytes(&mut chunk)? {
            events.push(event);
        }
        stream.extend_from_slice(chunk);
        Ok(())
    });
    (events, socket.poll_transmit().unwrap_or_default(), outcome.map(|()| stream))
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_peer_wire(sent in vec(wire_messages(), 0..20), split in splits()) {
        let mut stream = Vec::new();
        sent.iter().for_each(|message| message.get().encode(|bytes| stream.extend_from_slice(bytes)));
        let mut decoder = Decoder::default();
        let mut whole = &stream[..];
        for message in &sent {
            prop_assert_eq!(decoder.decode(&mut whole), Ok(Some(message.get())));
        }
        let (mut again, mut ended) = (Vec::new(), 0);
        for mut chunk in split.chunks(&stream) {
            while let Some(message) = decoder.decode(&mut chunk)? {
                message.encode(|bytes| again.extend_from_slice(bytes));
                ended += usize::from(message.part().is_none_or(|part| part.is_last()));
            }
        }
        prop_assert_eq!((again, ended), (stream, sent.len()));
    }

    #[test]
    fn the_link_handshake(hellos in [hellos(), hellos()], split in splits()) {
        let [ours, theirs] = shake(hellos, &split, |_, _| {})?.map(Option::unwrap);
        prop_assert_eq!([theirs.hello, ours.hello], hellos);
        prop_assert_eq!([theirs.peer, ours.peer], [1, 2].map(|byte| Identity::new([byte; 32]).id()));
        prop_assert_eq!((ours.hash, ours.cipher, ours.max_record), (theirs.hash, theirs.cipher, theirs.max_record));
        prop_assert_eq!(ours.cipher == Cipher::Aes256Gcm, hellos[0].aes && hellos[1].aes);
        prop_assert_eq!(ours.max_record, MAX_RECORD.min(hellos[0].max_record.min(hellos[1].max_record) as usize));
    }

    #[test]
    fn a_changed_handshake_gives_the_responder_no_session(
        turn in 0..3usize, place: Index, bit in 0..8, split in splits(),
    ) {
        let flip = |now, message: &mut [u8]| *place.get_mut(message) ^= u8::from(now == turn) << bit;
        prop_assert!(!matches!(shake([Hello::new(1, 1); 2], &split, flip), Ok([_, Some(_)])));
    }

    #[test]
    fn records_up_to_the_first_damaged_one(
        lengths in vec(prop_oneof![0..40usize, Just(MIN_RECORD)], 1..8),
        damage: Option<Index>,
        split in splits(),
    ) {
        let [mut ours, mut theirs] = shake([Hello::new(1, 1); 2], &split, |_, _| {})?
            .map(|session| Link::portable(session.unwrap()));
        let texts: Vec<Vec<u8>> = lengths.iter().zip(1..).map(|(&length, byte)| vec![byte; length]).collect();
        let (mut stream, mut ends) = (Vec::new(), Vec::new());
        for text in &texts {
            let mut record = vec![0; text.len() + RECORD_OVERHEAD];
            record[RECORD_HEADER..][..text.len()].copy_from_slice(text);
            prop_assert_eq!(ours.sealer.seal(&mut record, text.len()), Ok(text.len() + RECORD_OVERHEAD));
            stream.extend(record);
            ends.push(stream.len());
        }
        let damage = damage.map(|place| place.index(stream.len())).inspect(|&place| stream[place] ^= 1);
        let intact = ends.iter().filter(|&&end| damage.is_none_or(|place| end <= place)).count();

        let (mut buffer, mut received) = (Vec::new(), Vec::new());
        let outcome = split.chunks(&stream).try_for_each(|chunk| {
            buffer.extend_from_slice(chunk);
            while let Some(opened) = theirs.opener.open(&mut buffer)? {
                received.push(buffer[opened.plaintext].to_vec());
                buffer.drain(..opened.consumed);
            }
            Ok::<(), Error>(())
        });
        prop_assert_eq!(received, &texts[..intact]);
        prop_assert_eq!(outcome.is_ok() && buffer.is_empty(), damage.is_none());
    }

    #[test]
    fn the_sam_bridge(kind in 0..3, extra in [sam_lines(), sam_lines(), sam_lines()], split in splits()) {
        let (destination, status) = ("A".repeat(516), "STREAM STATUS RESULT=OK\n");
        let (socket, second, third): (fn() -> _, _, _) = match kind {
            0 => (|| Socket::accept("s"), status.into(), format!("{destination}\n")),
            1 => (|| Socket::connect("s", "a.i2p"), format!("NAMING REPLY RESULT=OK VALUE={destination}\n"), status.into()),
            _ => {
                let reply = format!("SESSION STATUS RESULT=OK DESTINATION={destination}AAAA\n");
                (|| Socket::session("s", &[], None), reply, String::new())
            }
        };
        let [a, b, c] = &extra;
        let script = format!("{a}HELLO REPLY RESULT=OK\n{b}{second}{c}{third}PING\n\x13");
        let whole = run_sam(socket()?, [script.as_bytes()].into_iter());
        prop_assert_eq!(&run_sam(socket()?, split.chunks(script.as_bytes())), &whole);
        if kind < 2 && extra.iter().all(|line| line.is_empty() || line.starts_with("PING")) {
            let peer = DestinationHash::of_destination(&[0; 387]);
            prop_assert_eq!((whole.0.last(), whole.2), (Some(&sam::Event::Stream { peer }), Ok(b"PING\n\x13".to_vec())));
        }
    }
}
