//! The edges of Kademlia's machines, one by one.

use lanfirst_core::kad::{
    Body, Bucket, Contact, K, Lookup, MAX_MESSAGE, Message, Method, Observed, Requests, Table, Value,
};
use lanfirst_core::{Id, Instant};

const ZERO: Id = Id([0; 20]);

/// The lower its number, the closer it is to [`ZERO`].
fn contact(number: u32) -> Contact {
    let mut id = ZERO;
    id.0[..4].copy_from_slice(&number.to_be_bytes());
    Contact { id, address: ([0xfd00, 0, 0, 0, 0, 0, 0, 1], 1).into() }
}

fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

fn lookup(count: u32) -> Lookup {
    let mut lookup = Lookup::new(ZERO);
    (1..=count).for_each(|number| lookup.add(contact(number)));
    lookup
}

fn ask(lookup: &mut Lookup, millis: u64) -> Option<Contact> {
    lookup.peek(at(millis)).inspect(|contact| lookup.handle_asked(at(millis), &contact.id))
}

#[test]
fn a_lookup_asks_three_at_a_time_and_three_more_after_each_100_ms() {
    let mut lookup = lookup(12);
    for (millis, count) in [(0, 3), (99, 0), (100, 3), (199, 0), (200, 3)] {
        assert_eq!((0..4).filter_map(|_| ask(&mut lookup, millis)).count(), count, "at {millis}");
        assert_eq!(lookup.poll_timeout(at(millis)), Some(at(millis / 100 * 100 + 100)));
    }
    assert_eq!(Lookup::new(Id([7; 20])).target(), Id([7; 20]));
}

#[test]
fn a_lookup_keeps_the_44_closest_contacts() {
    for numbers in [(1..=60).collect::<Vec<_>>(), (1..=60).rev().collect()] {
        let (mut lookup, mut asked) = (Lookup::new(ZERO), Vec::new());
        numbers.into_iter().for_each(|number| lookup.add(contact(number)));
        while let Some(next) = ask(&mut lookup, 0).filter(|_| asked.len() < 60) {
            lookup.handle_failure(&next.id);
            asked.push(next);
        }
        assert!(asked.into_iter().eq((1..=44).map(contact)));
    }
}

#[test]
fn the_largest_message_fills_the_buffer_that_is_sized_for_it() {
    let contacts = [contact(1); K].into_iter();
    let body = Body::Values { values: contacts.clone().map(Value::Holder).collect(), contacts: contacts.collect() };
    assert_eq!(Message { request_id: 1, body }.encode(&mut [0; 2 * MAX_MESSAGE]), Some(MAX_MESSAGE));
}

#[test]
fn requests_are_counted_until_they_are_cancelled() {
    let mut requests = Requests::<u8, 4>::default();
    assert!(requests.is_empty());
    (1..=2).for_each(|number| requests.insert(at(1), ZERO, number.into(), Method::Ping, number).unwrap());
    assert_eq!((requests.len(), requests.is_empty()), (2, false));
    assert_eq!([2, 2, 1].map(|number| requests.cancel(|other| *other == number)), [Some(2), None, Some(1)]);
}

fn table(numbers: impl IntoIterator<Item = u32>) -> Table<Vec<Bucket>> {
    let mut table = Table::new(ZERO, vec![Bucket::new(); 8]);
    numbers.into_iter().for_each(|number| assert_eq!(table.observe(at(0), contact(number)), Observed::Added));
    table
}

#[test]
fn a_table_estimates_the_group_by_how_close_its_twentieth_contact_is() {
    assert!(table([]).is_empty() && !table([1]).is_empty());
    assert_eq!(table(1..20).estimated_size(), 19);
    // Twenty contacts within a share of the space stand for twenty in each such share.
    for (edge, estimate) in [(255, 20 << 24), ((1 << 24) - 1, 20 << 8), (u32::MAX, 20)] {
        assert_eq!(table((1..20).chain([edge])).estimated_size(), estimate);
    }
    assert_eq!(table((1..20).chain(u32::MAX - 5..=u32::MAX)).estimated_size(), 25);
}
