use std::collections::BTreeSet;
use std::time::Duration;

use lanfirst_conformance::strategies::{contacts, ids};
use lanfirst_core::kad::{Contact, K, Lookup};
use lanfirst_core::{Id, Instant};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

const PATIENCE: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
struct Node {
    contact: Contact,
    is_alive: bool,
    /// How long it takes to answer, or to refuse the connection.
    delay: Duration,
    knows: Vec<Index>,
}

fn networks() -> impl Strategy<Value = Vec<Node>> {
    let delays = prop_oneof![6 => (0..20u64).prop_map(Duration::from_millis), 1 => Just(TIMEOUT)];
    let nodes = (contacts(), any::<u8>(), delays, vec(any::<Index>(), 0..=K));
    (vec(nodes, 1..150), prop_oneof![Just(0u8), any::<u8>()]).prop_map(|(nodes, death_rate)| {
        let node = |(contact, luck, delay, knows)| Node { contact, is_alive: luck >= death_rate, delay, knows };
        nodes.into_iter().map(node).collect()
    })
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_lookup_ends_with_the_closest_live_nodes_that_it_heard_of(nodes in networks(), target in ids()) {
        let distance = |node: usize| nodes[node].contact.id.distance(&target);
        let (mut lookup, mut now) = (Lookup::new(target), Instant::ZERO);
        let (mut heard, mut asked, mut in_flight) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for (node, known) in nodes.iter().enumerate().take(5) {
            lookup.add(known.contact);
            heard.insert((distance(node), node));
        }
        while !lookup.is_finished() {
            while let Some(contact) = lookup.peek(now) {
                let node = nodes.iter().position(|node| node.contact == contact).unwrap();
                let next = heard.iter().find(|(_, node)| !asked.contains(node));
                prop_assert_eq!(next, Some(&(distance(node), node)), "the closest that is not asked yet");
                lookup.handle_asked(now, &contact.id);
                asked.insert(node);
                in_flight.insert((now + nodes[node].delay, now, node));
                let fresh = in_flight.iter().filter(|&&(_, since, _)| now - since < PATIENCE).count();
                prop_assert!(fresh <= 3, "{fresh} requests at once");
            }
            let Some(&(due, _, node)) = in_flight.first() else { return Err(TestCaseError::fail("stuck")) };
            if let Some(wake) = lookup.poll_timeout(now).filter(|&wake| wake < due) {
                prop_assert!(wake > now);
                now = wake;
                continue;
            }
            in_flight.pop_first();
            now = due;
            if !nodes[node].is_alive {
                lookup.handle_failure(&nodes[node].contact.id);
                continue;
            }
            lookup.handle_answer(&nodes[node].contact.id);
            for other in nodes[node].knows.iter().map(|other| other.index(nodes.len())) {
                lookup.add(nodes[other].contact);
                heard.insert((distance(other), other));
            }
        }
        // It keeps the closest twenty, and as many dead contacts again.
        let kept = heard.iter().take(2 * K).map(|&(_, node)| &nodes[node]);
        let expected: Vec<_> = kept.filter(|node| node.is_alive).take(K).map(|node| node.contact).collect();
        prop_assert_eq!(lookup.closest().take(expected.len()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_liar_with_ever_closer_contacts_cannot_keep_a_lookup_going() {
    let contact = |distance: u16| {
        let mut id = Id::default();
        id.0[..2].copy_from_slice(&distance.to_be_bytes());
        Contact { id, address: ([10, 0, 0, 1], 1).into() }
    };
    let mut lookup = Lookup::new(Id::default());
    for distance in (0..1000).rev() {
        lookup.add(contact(distance));
        let Some(next) = lookup.peek(Instant::ZERO) else { return assert!(lookup.is_finished()) };
        lookup.handle_asked(Instant::ZERO, &next.id);
        lookup.handle_answer(&next.id);
    }
    panic!("still asking after 1,000 requests");
}
