use lanfirst_conformance::strategies::announcements;
use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, PORTS, Refusal, Validator};
use lanfirst_core::{DuplicateWindow, GroupKeys, Instant};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const CAPACITY: usize = 4;

/// Every ID that was ever accepted, with its time in milliseconds.
#[derive(Default)]
struct History(Vec<(u64, u64)>);

impl History {
    fn contains(&self, now: u64, id: u64) -> bool {
        self.0.iter().rev().take(CAPACITY).any(|&(seen, at)| seen == id && now - at < 5000)
    }
}

fn pauses() -> impl Strategy<Value = u64> {
    select(vec![0, 0, 0, 1, 999, 1000, 2000, 4999, 5000])
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Type(u8),
    Short(usize),
    Version(u8),
    NoPort,
    SourcePort(u16),
}

fn faults() -> impl Strategy<Value = Fault> {
    prop_oneof![
        10 => Just(Fault::None),
        1 => prop_oneof![Just(0), 4u8..].prop_map(Fault::Type),
        1 => (1..16usize).prop_map(Fault::Short),
        1 => prop_oneof![Just(0), 2u8..].prop_map(Fault::Version),
        1 => Just(Fault::NoPort),
        1 => select(vec![0, 17499, 17511, u16::MAX]).prop_map(Fault::SourcePort),
    ]
}

fn groups() -> [GroupKeys; 3] {
    [1, 2, 3].map(|byte| GroupKeys::new(&[byte; 32]))
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_window_follows_the_model(steps in vec((pauses(), 0..7u64), 0..80)) {
        let (mut window, mut history, mut now) = (DuplicateWindow::<CAPACITY>::default(), History::default(), 0);
        for (pause, id) in steps {
            now += pause;
            let is_new = !history.contains(now, id);
            prop_assert_eq!(window.insert(Instant::from_millis(now), id), is_new);
            history.0.extend(is_new.then_some((id, now)));
            for id in 0..7 {
                prop_assert_eq!(window.contains(Instant::from_millis(now), id), history.contains(now, id));
            }
        }
    }

    /// We are in the first two of three groups; `senders` has a bit for each group of the sender's.
    #[test]
    fn the_validator_follows_the_model(
        steps in vec((pauses(), announcements(), 0..6u64, 1..8u32, PORTS, faults()), 0..40),
    ) {
        let (mut validator, mut history, mut now) = (Validator::<CAPACITY>::default(), History::default(), 0);
        let groups = groups();
        for (pause, announcement, message_id, senders, mut source, fault) in steps {
            now += pause;
            let port = if matches!(fault, Fault::NoPort) { 0 } else { announcement.port };
            let sent = Announcement { message_id, port, ..announcement };
            let tagged = (0..3).filter(|bit| senders >> bit & 1 == 1).map(|bit| &groups[bit]);
            let mut datagram = sent.encode(tagged, &mut [0; MAX_SIZE]).to_vec();
            match fault {
                Fault::Type(kind) => datagram[0] = kind,
                Fault::Short(by) => datagram.truncate(datagram.len() - by),
                Fault::Version(version) => datagram[1] = version,
                Fault::SourcePort(port) => source = port,
                Fault::None | Fault::NoPort => {}
            }
            let expected = match fault {
                Fault::Type(_) => Err(Refusal::Type),
                Fault::Short(_) => Err(Refusal::Size),
                Fault::Version(_) => Err(Refusal::Version),
                Fault::NoPort => Err(Refusal::Malformed),
                Fault::SourcePort(_) => Err(Refusal::SourcePort),
                Fault::None if history.contains(now, message_id) => Err(Refusal::Duplicate),
                Fault::None if senders & 0b11 == 0 => Err(Refusal::Foreign),
                Fault::None => Ok((sent, senders & 0b11)),
            };
            let heard = validator.check(Instant::from_millis(now), source, &datagram, &groups[..2]);
            prop_assert_eq!(heard.map(|heard| (heard.announcement, heard.groups)), expected);
            history.0.extend(expected.is_ok().then_some((message_id, now)));
        }
    }

    #[test]
    fn no_bit_of_an_announcement_can_change(sent in announcements(), place: Index, bit in 0..8u8) {
        let [group, ..] = groups();
        let mut datagram = sent.encode([&group], &mut [0; MAX_SIZE]).to_vec();
        prop_assert_eq!(datagram.len(), if matches!(sent.kind, Kind::Beckon { .. }) { 45 } else { 37 });
        *place.get_mut(&mut datagram) ^= 1u8 << bit;
        prop_assert!(Validator::<1>::default().check(Instant::ZERO, 17500, &datagram, [&group]).is_err());
    }
}
