//! Looking round for a moment, to see which other machines are there.

use std::collections::BTreeMap;
use std::time::Duration;

use lanfirst_host::text::printable;
use lanfirst_host::{Card, Error, Id, Invite, Peer, Status};
use serde_json::{Value, json};

use crate::args::Options;
use crate::session::Session;

/// Long enough for all of an announcement's quick retries to be answered.
const STEPS: u32 = 20;
const STEP: Duration = Duration::from_millis(50);

/// Another machine, by the one of its processes that serves.
pub struct Neighbour {
    pub peer: Peer,
    /// `None` if it does not say who it is.
    pub card: Option<Card>,
}

/// The neighbours in the order of their names, without this machine's own processes.
pub fn look(options: &Options, groups: &[Invite]) -> Result<(Vec<Neighbour>, Status), Error> {
    let session = Session::start(options, options.config()?, groups)?;
    let client = &session.client;
    for _ in 0..if groups.is_empty() { 0 } else { STEPS } {
        for peer in client.peers().iter().filter(|peer| session.card(peer.id).is_none()) {
            let _ = peer.groups.first().map(|group| client.ask_for_card(peer.id, group.id));
        }
        session.listen_for(STEP)?;
    }
    let (own, mut machines) = (client.state().own_ids(), BTreeMap::<Id, Neighbour>::new());
    let others = client.peers().into_iter().filter(|peer| !own.contains(&peer.id));
    let mut processes: Vec<Neighbour> = others.map(|peer| Neighbour { card: session.card(peer.id), peer }).collect();
    processes.sort_by_key(|it| (!it.card.as_ref().is_some_and(|card| card.is_serving), it.peer.address.port()));
    for process in processes {
        let groups = process.peer.groups.clone();
        let known = &mut machines
            .entry(process.card.as_ref().map_or(process.peer.id, |it| it.machine))
            .or_insert(process)
            .peer
            .groups;
        let new: Vec<_> = groups.into_iter().filter(|group| !known.contains(group)).collect();
        known.extend(new);
    }
    let (mut neighbours, status): (Vec<Neighbour>, _) = (machines.into_values().collect(), client.status());
    neighbours.sort_by_key(|neighbour| neighbour.name().map(str::to_lowercase));
    session.end();
    Ok((neighbours, status))
}

impl Neighbour {
    pub fn line(&self) -> String {
        let way = if self.peer.tls { "  (through TLS)" } else { "" };
        let (id, address, groups) = (self.peer.id, self.peer.address, self.group_names().join(", "));
        printable(format!("{id}  {address}  {groups}  {}{way}", self.name().unwrap_or("(no name)")))
    }

    pub fn object(&self) -> Value {
        json!({
            "event": "peer",
            "id": self.peer.id.to_string(),
            "name": self.name(),
            "address": self.peer.address.to_string(),
            "groups": self.group_names(),
            "tls": self.peer.tls,
        })
    }

    fn name(&self) -> Option<&str> {
        self.card.as_ref().map(|card| &card.name[..])
    }

    fn group_names(&self) -> Vec<&str> {
        self.peer.groups.iter().filter_map(|group| group.name.as_deref()).collect()
    }
}
