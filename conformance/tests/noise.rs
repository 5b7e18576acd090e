//! Our handshake and records against `snow`, a Noise library that shares no Noise code with ours.

use data_encoding::HEXLOWER;
use lanfirst_core::link::{Handshake, Hello, Identity, Link, RECORD_HEADER, RECORD_OVERHEAD, Role, Session};
use lanfirst_core::{GroupKeys, Id};
use snow::params::{DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::{Builder, HandshakeState, TransportState};

const SECRET: [u8; 32] = [7; 32];
const RECORDS_PER_KEY: u32 = 1 << 16;
/// Nonce 9, port 17501, records of 4,096 bytes, no AES.
const HELLO: [u8; 15] = [0, 0, 0, 0, 0, 0, 0, 9, 0x44, 0x5d, 0, 0, 0x10, 0, 0];

fn snow_end(role: Role, secret: &[u8], static_key: &[u8], ephemeral_key: &[u8]) -> HandshakeState {
    let mut psk = [0; 32];
    DefaultResolver.resolve_hash(&HashChoice::SHA256).unwrap().hmac(secret, b"lanfirst handshake", &mut psk);
    let builder = Builder::new("Noise_XXpsk0_25519_ChaChaPoly_SHA256".parse().unwrap());
    let builder = builder.prologue(b"lanfirst/1").unwrap().psk(0, &psk).unwrap();
    let builder = builder.local_private_key(static_key).unwrap().fixed_ephemeral_key_for_testing_only(ephemeral_key);
    if role == Role::Initiator { builder.build_initiator() } else { builder.build_responder() }.unwrap()
}

fn write(end: &mut HandshakeState, payload: &[u8]) -> Vec<u8> {
    let mut message = [0; 256];
    let length = end.write_message(payload, &mut message).unwrap();
    [&(length as u16).to_be_bytes(), &message[..length]].concat()
}

/// Shakes hands in `role` with snow, checking what each end learns of the other.
fn connect(role: Role, seed: u64) -> (Session, TransportState) {
    let mut random = fastrand::Rng::with_seed(seed);
    let [our_key, our_ephemeral, their_key, their_ephemeral] = [(); 4].map(|()| [(); 32].map(|()| random.u8(..)));
    let (group, identity, mut hello) = (GroupKeys::new(&SECRET), Identity::new(our_key), Hello::new(9, 17501));
    hello.max_record = 4096;
    let mut ours = match role {
        Role::Initiator => Handshake::initiator(&identity, &group, hello, our_ephemeral),
        Role::Responder => Handshake::responder(&identity, hello, our_ephemeral),
    };
    let mut theirs = snow_end(role.opposite(), &SECRET, &their_key, &their_ephemeral);
    for payload in [&[][..], &HELLO, &HELLO] {
        if theirs.is_my_turn() {
            let message = write(&mut theirs, payload);
            assert_eq!(ours.handle_bytes(&message, [&group]), Ok(message.len()));
        } else {
            let mut heard = [0; 256];
            let length = theirs.read_message(&ours.poll_transmit().unwrap()[2..], &mut heard).unwrap();
            assert_eq!(&heard[..length], payload);
        }
    }
    let session = ours.poll_session().unwrap();
    let mut their_pair = DefaultResolver.resolve_dh(&DHChoice::Curve25519).unwrap();
    their_pair.set(&their_key);
    assert_eq!(session.peer, Id::of_public_key(their_pair.pubkey().try_into().unwrap()));
    assert_eq!(identity.id(), Id::of_public_key(theirs.get_remote_static().unwrap().try_into().unwrap()));
    assert_eq!((session.hello, &session.hash[..]), (hello, theirs.get_handshake_hash()));
    (session, theirs.into_transport_mode().unwrap())
}

/// Passes one record each way.
fn exchange(ours: &mut Link, theirs: &mut TransportState, text: &[u8]) {
    let (mut record, mut opened) = (vec![0; text.len() + RECORD_OVERHEAD], vec![0; text.len()]);
    record[RECORD_HEADER..][..text.len()].copy_from_slice(text);
    ours.sealer.seal(&mut record, text.len()).unwrap();
    theirs.read_message(&record[RECORD_HEADER..], &mut opened).unwrap();
    assert_eq!(opened, text);

    let length = theirs.write_message(text, &mut record[RECORD_HEADER..]).unwrap();
    assert_eq!(record[..RECORD_HEADER], (length as u32).to_be_bytes());
    let place = ours.opener.open(&mut record).unwrap().unwrap().plaintext;
    assert_eq!(&record[place], text);
}

#[test]
fn handshakes_and_records_agree_in_both_roles() {
    for (seed, role) in (0..16).zip([Role::Initiator, Role::Responder].into_iter().cycle()) {
        let (session, mut theirs) = connect(role, seed);
        let mut ours = Link::portable(session);
        for length in [0, 1, 63, 64, 65, 4096] {
            exchange(&mut ours, &mut theirs, &vec![seed as u8; length]);
        }
    }
}

#[test]
fn rekeying_agrees_in_both_directions() {
    let (session, mut theirs) = connect(Role::Initiator, 1);
    let mut ours = Link::portable(session);
    for count in 1..=2 * RECORDS_PER_KEY + 1 {
        exchange(&mut ours, &mut theirs, &count.to_be_bytes());
        if count.is_multiple_of(RECORDS_PER_KEY) {
            theirs.rekey_outgoing();
            theirs.rekey_incoming();
        }
    }
}

#[test]
fn snow_writes_the_bytes_of_the_fixed_key_vectors() {
    let file: serde_json::Value = serde_json::from_str(include_str!("../vectors/link.json")).unwrap();
    let bytes = |value: &serde_json::Value| HEXLOWER.decode(value.as_str().unwrap().as_bytes()).unwrap();
    let mut ends = [(Role::Initiator, "initiator"), (Role::Responder, "responder")].map(|(role, name)| {
        let id = format!("lanfirst/link-handshake/{name}");
        let vector = file["vectors"].as_array().unwrap().iter().find(|vector| vector["id"] == *id).unwrap();
        let input = &vector["input"];
        let [secret, key, ephemeral] = [&input["secrets"][0], &input["static_key"], &input["ephemeral_key"]].map(bytes);
        let port = input["hello"]["port"].as_u64().unwrap() as u16;
        let hello = [&bytes(&input["hello"]["nonce"])[..], &port.to_be_bytes(), &[0, 0, 8, 0, 0]].concat();
        (snow_end(role, &secret, &key, &ephemeral), hello, Vec::new(), &vector["expect"])
    });
    for turn in 0..3 {
        let (sender, hello, sent, _) = &mut ends[turn % 2];
        let message = write(sender, if turn == 0 { &[] } else { hello });
        sent.extend_from_slice(&message);
        ends[1 - turn % 2].0.read_message(&message[2..], &mut [0; 256]).unwrap();
    }
    for (end, _, sent, expected) in ends {
        assert_eq!(sent, bytes(&expected["sent"]));
        assert_eq!(end.get_handshake_hash(), bytes(&expected["session"]["handshake_hash"]));
    }
}
