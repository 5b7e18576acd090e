//! Small objects: a driver that asks for them, fetches them if nobody has them, and keeps them for look-ups.

use std::collections::BTreeMap;
use std::time::Duration;

use lanfirst_core::Id;
use lanfirst_core::node::{Answer, Held, Inquiry, InquiryId, LookUp};

use super::{HostId, World};

/// The objects that machines keep, and those that they are after. An object's bytes follow from its key.
#[derive(Default)]
pub struct Objects {
    /// How often the origin has been asked for one.
    pub origin_requests: usize,
    /// How long the origin takes to give one.
    pub origin_delay: Duration,
    /// How many inquiries have been left to a transfer.
    pub transfers: usize,
    kept: BTreeMap<(HostId, Id), Vec<u8>>,
    wanted: BTreeMap<(HostId, InquiryId), Id>,
}

impl Objects {
    /// Whether a machine has the object.
    pub fn has(&self, host: HostId, key: Id) -> bool {
        self.kept.contains_key(&(host, key))
    }

    /// The first byte of the key gives the length in kilobytes.
    fn bytes(key: Id) -> Vec<u8> {
        key.0.repeat(usize::from(key.0[0]) * 50)
    }

    pub(super) fn handle_answer(world: &mut World, host: HostId, inquiry: InquiryId, answer: &Answer) {
        let Some(key) = world.objects.wanted.remove(&(host, inquiry)) else { return };
        let delay = match answer {
            Answer::Object(object) => {
                assert!(object.bytes == Self::bytes(key), "{host:?} was given wrong bytes");
                Duration::ZERO
            }
            _ => {
                world.objects.transfers += usize::from(*answer == Answer::Transfer);
                world.objects.origin_requests += 1;
                world.objects.origin_delay
            }
        };
        world.later_on(host, delay, move |world| {
            world.objects.kept.insert((host, key), Self::bytes(key));
            world.with(host, |node, now| node.end_inquiry(now, inquiry));
        });
    }

    pub(super) fn look_up(world: &mut World, host: HostId, look_up: LookUp, key: Id) {
        let bytes = world.objects.kept.get(&(host, key)).cloned();
        let held =
            bytes.as_deref().map(|body| Held::Small { length: body.len() as u64, version: None, body: Some(body) });
        world.with(host, |node, now| node.handle_held(now, look_up, held.unwrap_or(Held::Nothing)));
    }

    /// Has a machine get an object. Its node needs [`look_ups`](lanfirst_core::node::Config::look_ups) to pass it on.
    pub fn get(world: &mut World, host: HostId, key: Id) {
        let node = world.machines[host.0].node.as_mut().expect("the node runs");
        let inquiry = node.inquire(world.now, Inquiry::new(World::office(), [key])).expect("the node can ask");
        world.objects.wanted.insert((host, inquiry), key);
        world.drive(host);
    }
}
