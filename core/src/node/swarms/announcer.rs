//! Putting one announce on its way: through the driver, or through the I2P bridge.

use alloc::format;
use alloc::vec::Vec;
use core::net::Ipv4Addr;

use super::bridge::Errand;
use super::strangers::{Strangers, Torrent};
use super::trackers::Carrier;
use crate::Id;
use crate::bt::tracker::{self, Announce, Event};
use crate::node::catalog::Holding;
use crate::node::context::Context;
use crate::node::{Action, Family, Job};

/// What trackers are told of one torrent. It outlives the holding, for the last announces.
#[derive(Clone, Copy)]
pub struct Announcer {
    torrent: Torrent,
    /// Lets a tracker see that announces from two addresses are of one peer (BEP 7).
    key: u32,
    uploaded: u64,
    downloaded: u64,
    left: u64,
}

impl Announcer {
    pub fn new(torrent: Torrent, key: u32, holding: &Holding) -> Self {
        let progress = holding.progress();
        let downloaded = progress.lan_bytes + progress.origin_bytes;
        // Without the metadata, anything but zero keeps us from passing for a seed.
        let left = progress.length.map_or(1, |length| length - downloaded - progress.reused_bytes);
        Self { torrent, key, uploaded: progress.uploaded_bytes, downloaded, left }
    }

    pub fn info_hash(&self) -> Id {
        self.torrent.1
    }

    /// Gives no carrier if the tracker cannot be asked.
    pub fn send(&self, cx: &mut Context, strangers: &mut Strangers, tracker: &str, event: Event) -> Vec<Carrier> {
        let announce = Announce {
            info_hash: self.info_hash(),
            peer_id: strangers.peer_id(),
            port: cx.config().bittorrent_port.unwrap_or(6881),
            uploaded: self.uploaded,
            downloaded: self.downloaded,
            left: self.left,
            event,
            i2p_destination: strangers.destination().map(|(text, _)| &text[..]),
        };
        let mut url = announce.url(tracker);
        if cx.config().i2p.is_some() {
            let Some(((host, _), request)) = tracker::split_url(&url).zip(tracker::http_request(&url)) else {
                return Vec::new();
            };
            let conn = strangers.dial_on_i2p(cx, host, Errand::Tracker(request), self.torrent);
            return conn.map(Carrier::I2p).into_iter().collect();
        }
        // Some trackers call their passkey so.
        if !tracker.split(['?', '&']).any(|parameter| parameter.starts_with("key=")) {
            url += &format!("&key={:08X}", self.key);
        }
        let is_doubled = cx.config().chooses_family && has_named_host(tracker);
        let families: &[_] = if is_doubled { &[Some(Family::V4), Some(Family::V6)] } else { &[None] };
        let send = |&family| {
            let job = Job { family, ..cx.job(self.torrent.0) };
            cx.act(Action::Tracker { job, url: url.clone() });
            Carrier::Driver(job)
        };
        families.iter().map(send).collect()
    }
}

fn has_named_host(url: &str) -> bool {
    let authority = url.split(['/', '?', '#']).nth(2).unwrap_or_default();
    let host = authority.rsplit('@').next().and_then(|rest| rest.split(':').next()).unwrap_or_default();
    !host.starts_with('[') && host.parse::<Ipv4Addr>().is_err()
}
