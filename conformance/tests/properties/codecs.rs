use std::collections::BTreeMap;

use lanfirst_conformance::strategies::{frames, handshakes, ids, layouts, rpc_messages};
use lanfirst_core::bt::extension::{ExtensionHandshake, MetadataMessage};
use lanfirst_core::bt::{Handshake, lsd};
use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::kad::{MAX_MESSAGE, Malformed, Message};
use lanfirst_core::link::{Frame, Frames};
use lanfirst_core::torrent::{self, InfoBuilder, Magnet, Torrent};
use lanfirst_core::{Id, Layout};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn rpc_messages_round_trip_and_no_prefix_is_one(message in rpc_messages(), cut: Index) {
        let mut buffer = [0; MAX_MESSAGE + 1];
        let length = message.encode(&mut buffer[..MAX_MESSAGE]).unwrap();
        prop_assert_eq!(Message::decode(&buffer[..length]), Ok(message.clone()));
        prop_assert_eq!(Message::decode(&buffer), Ok(message.clone()));
        prop_assert_eq!(Message::decode(&buffer[..cut.index(length)]), Err(Malformed::Fields));
        prop_assert_eq!(message.encode(&mut buffer[..cut.index(length)]), None);
    }

    #[test]
    fn frames_round_trip(sent in vec(frames(), 1..8)) {
        let (mut buffer, mut length) = ([0; 1024], 0);
        for frame in &sent {
            length += frame.get().encode(&mut buffer[length..]).unwrap();
        }
        let received: Result<Vec<Frame<'_>>, _> = Frames::new(&buffer[..length]).collect();
        prop_assert_eq!(received, Ok(sent.iter().map(|frame| frame.get()).collect()));
        prop_assert!(Frames::new(&buffer[..length - 1]).last().unwrap().is_err());
    }

    #[test]
    fn a_data_header_starts_a_data_frame(channel: u32, bytes: Vec<u8>) {
        let record = [&Frame::data_header(channel, bytes.len())[..], &bytes].concat();
        prop_assert_eq!(Frames::new(&record).collect::<Vec<_>>(), [Ok(Frame::Data { channel, bytes: &bytes })]);
    }

    #[test]
    fn a_handshake_is_read_only_once_whole(handshake in handshakes(), after: Vec<u8>) {
        let stream = [&handshake.encode()[..], &after].concat();
        for cut in 0..=stream.len() {
            prop_assert_eq!(Handshake::decode(&stream[..cut]), Ok((cut >= Handshake::SIZE).then_some(handshake)));
        }
    }

    #[test]
    fn extension_messages_round_trip(fields: (Option<u8>, Option<u32>, Option<u32>, bool), ipv4: Option<u32>, piece: u32, bytes: Vec<u8>) {
        let mut hello = ExtensionHandshake::default();
        hello.ipv4 = ipv4.map(Into::into);
        (hello.metadata_id, hello.metadata_size, hello.queue, hello.upload_only) = fields;
        prop_assert_eq!(ExtensionHandshake::decode(hello.encode().as_ref()), Ok(hello));
        let data = MetadataMessage::Data { piece, total_size: !piece, bytes: &bytes };
        for message in [MetadataMessage::Request { piece }, MetadataMessage::Reject { piece }, data] {
            let (header, bytes) = message.encode();
            let payload = [header.as_ref(), bytes].concat();
            prop_assert_eq!(MetadataMessage::decode(&payload), Ok(Some(message)));
        }
    }

    #[test]
    fn local_discovery_round_trips(port in 1u16.., info_hash in ids(), cookie: u32) {
        let mut text = String::new();
        lsd::write(&mut text, (lsd::GROUP_V4, lsd::PORT).into(), port, info_hash, cookie).unwrap();
        let announce = lsd::Announce::parse(text.as_bytes()).unwrap();
        prop_assert!(announce.port == port && announce.has_cookie(cookie) && announce.info_hashes().eq([info_hash]));
    }

    #[test]
    fn names_round_trip_in_either_case(id in ids(), hash in any::<[u8; 32]>().prop_map(DestinationHash)) {
        for case in [str::to_uppercase, str::to_lowercase] {
            prop_assert_eq!(case(&id.to_string()).parse(), Ok(id));
            prop_assert_eq!(case(&hash.to_string()).parse(), Ok(hash));
        }
    }

    #[test]
    fn distance_is_the_xor_as_a_number(a in ids(), b in ids(), c in ids()) {
        let xor = |a: Id, b: Id| std::array::from_fn::<u8, 20, _>(|place| a.0[place] ^ b.0[place]);
        prop_assert_eq!(a.distance(&b).to_bytes(), xor(a, b));
        prop_assert_eq!(a.distance(&b).cmp(&a.distance(&c)), xor(a, b).cmp(&xor(a, c)));
    }

    #[test]
    fn pieces_tile_the_content(layout in layouts(50)) {
        let mut end = 0;
        for piece in 0..layout.pieces() {
            prop_assert!(layout.offset(piece) == end && (1..=layout.piece_length()).contains(&layout.size(piece)));
            end += u64::from(layout.size(piece));
        }
        prop_assert_eq!((end, layout.size(layout.pieces())), (layout.length(), 0));
    }

    #[test]
    fn magnets_round_trip(info_hash in ids(), name in ".{1,12}", urls in vec(".{1,12}", 0..3)) {
        let mut magnet = Magnet::new(info_hash);
        magnet.other = vec![("x.other".into(), name.clone())];
        (magnet.name, magnet.trackers, magnet.web_seeds, magnet.peers) = (Some(name), urls.clone(), urls.clone(), urls);
        prop_assert_eq!(magnet.to_string().parse(), Ok(magnet));
    }

    #[test]
    fn torrents_round_trip(files in btree_map(vec("[a-zé ]{1,4}", 1..4), (0..50_000u64, any::<bool>()), 1..6)) {
        let mut builder = InfoBuilder::new("folder", 16384);
        for (path, &(length, executable)) in &files {
            builder.add_file(path, length, executable);
        }
        let layout = Layout::new(files.values().map(|file| file.0).sum(), 16384).unwrap();
        let bytes = torrent::encode(&builder.finish(&vec![7; 20 * layout.pieces() as usize]), &[], &[]);
        let info = Torrent::parse(&bytes).unwrap().info();
        let text = |name: &[u8]| String::from_utf8(name.to_vec()).unwrap();
        let read = info.files().map(|file| (file.path().map(text).collect(), (file.length, file.is_executable)));
        prop_assert_eq!((read.collect::<BTreeMap<Vec<_>, _>>(), info.layout()), (files, layout));
    }
}
