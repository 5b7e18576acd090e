use std::collections::BTreeMap;

use lanfirst_conformance::strategies::rpc_messages;
use lanfirst_core::kad::{Message, Method, Requests, Unmatched};
use lanfirst_core::{Id, Instant};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const CAPACITY: usize = 4;

#[derive(Clone, Debug)]
enum Step {
    Ask(Method, u64),
    Reply(Index),
    Wait(u64),
    Cancel,
}

fn steps() -> impl Strategy<Value = Step> {
    let methods = select(vec![Method::Ping, Method::FindNode, Method::Store, Method::FindValue]);
    prop_oneof![
        3 => (methods, 1..9u64).prop_map(|(method, patience)| Step::Ask(method, patience)),
        6 => any::<Index>().prop_map(Step::Reply),
        1 => (0..4u64).prop_map(Step::Wait),
        1 => Just(Step::Cancel),
    ]
}

proptest! {
    #![proptest_config(crate::config())]

    /// A request's context is the number of its step, so the model notices one that ends twice.
    #[test]
    fn each_request_ends_exactly_once(
        messages in vec(rpc_messages(), 4),
        steps in vec((0..6u64, 0..2u8, steps()), 0..150),
    ) {
        let mut requests = Requests::<usize, CAPACITY>::default();
        let (mut model, mut now) = (BTreeMap::<u64, (usize, Id, Method, u64)>::new(), 0);
        for (number, (request_id, peer, step)) in steps.into_iter().enumerate() {
            let peer = Id([peer; 20]);
            match step {
                Step::Ask(method, patience) => {
                    let fits = model.len() < CAPACITY && !model.contains_key(&request_id);
                    let outcome = requests.insert(Instant::from_millis(now + patience), peer, request_id, method, number);
                    prop_assert_eq!(outcome, if fits { Ok(()) } else { Err(number) });
                    model.extend(fits.then_some((request_id, (number, peer, method, now + patience))));
                }
                Step::Reply(which) => {
                    let body = which.get(&messages).body.clone();
                    let expected = match model.get(&request_id) {
                        None => Err(Unmatched::RequestId),
                        Some(&(_, asked, ..)) if asked != peer => Err(Unmatched::Peer),
                        Some(&(_, _, method, _)) if !body.is_reply() || body.method() != method => Err(Unmatched::Method),
                        Some(_) => Ok(model.remove(&request_id).unwrap().0),
                    };
                    prop_assert_eq!(requests.handle_reply(peer, &Message { request_id, body }), expected);
                }
                Step::Wait(pause) => {
                    now += pause;
                    let mut due: Vec<_> = model.values().filter(|open| open.3 <= now).map(|open| open.0).collect();
                    model.retain(|_, open| open.3 > now);
                    due.sort_unstable();
                    let expired = std::iter::from_fn(|| requests.poll_expired(Instant::from_millis(now)));
                    prop_assert_eq!(expired.collect::<Vec<_>>(), due);
                }
                Step::Cancel => {
                    let context = model.remove(&request_id).map(|open| open.0);
                    prop_assert_eq!(requests.cancel(|&open| Some(open) == context), context);
                }
            }
            prop_assert_eq!(requests.len(), model.len());
            prop_assert_eq!(requests.poll_timeout(), model.values().map(|open| Instant::from_millis(open.3)).min());
        }
    }
}
