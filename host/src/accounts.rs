//! Keeping the count of served bytes on disk, and giving the machine's card to members who ask.

use std::sync::{Arc, Mutex};

use async_channel::Receiver;
use lanfirst_core::Id;
use lanfirst_core::card::Traffic;

use crate::engine::Engine;
use crate::records::Records;
use crate::stored::State;
use crate::sync::lock;

pub(crate) struct Accounts {
    engine: Arc<Engine>,
    records: Arc<Records>,
    state: State,
    /// How many of the bytes that the node has served are in the totals.
    booked: Mutex<u64>,
}

impl Accounts {
    pub(crate) fn new(engine: Arc<Engine>, records: Arc<Records>, state: State) -> Self {
        Self { engine, records, state, booked: Mutex::default() }
    }

    /// Blocks if there is anything to write.
    pub(crate) fn book_served(&self) {
        let mut booked = lock(&self.booked);
        let served = self.engine.read(|node| node.counters().served_bytes) - *booked;
        if served > 0 {
            *booked += served;
            self.records.write(|state| state.totals.add(0, Traffic { served, ..Traffic::default() }));
        }
    }

    /// Answers the members who ask for our card, each given with its group, for ever.
    pub(crate) async fn answer(self: &Arc<Self>, askers: Receiver<(Id, Id)>, is_serving: impl Fn() -> bool) {
        while let Ok((member, group)) = askers.recv().await {
            let accounts = self.clone();
            let read = move || {
                accounts.book_served();
                accounts.state.card()
            };
            if let Ok(mut card) = self.engine.workers.run_short(read).await {
                card.is_serving = is_serving();
                let _ = self.engine.with(|node, now| node.send_card(now, member, group, &card));
            }
        }
    }
}
