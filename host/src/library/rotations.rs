//! Taking a running client to a group's new secret, so that whoever has only the old one is cut off.

use std::sync::Arc;
use std::time::SystemTime;

use lanfirst_core::invite::Invite;

use super::serving::Library;
use crate::engine::Engine;
use crate::event::Events;
use crate::stored::State;

pub(super) struct Rotations {
    library: Arc<Library>,
    engine: Arc<Engine>,
    state: State,
    events: Events,
    groups_changed: Option<SystemTime>,
}

impl Rotations {
    pub(super) fn new(library: Arc<Library>, engine: Arc<Engine>, state: State, events: Events) -> Self {
        Self { library, engine, groups_changed: state.0.groups.changed_at(), state, events }
    }

    /// If nothing has changed, this takes one `stat` call.
    pub(super) fn follow(&mut self) {
        let changed = self.state.0.groups.changed_at();
        if std::mem::replace(&mut self.groups_changed, changed) == changed {
            return;
        }
        let (joined, stored) = (self.engine.groups(), self.state.0.groups.list().entries);
        let is_replaced = |id| joined.iter().any(|it| it.id == id) && stored.iter().all(|it| it.fingerprint() != id);
        for group in &stored {
            for former in group.former().filter(|former| is_replaced(*former)) {
                let offers = self.library.offers_in(former);
                self.library.leave(former);
                match Invite::new(&group.name, group.secret).ok().map(|invite| self.engine.join(&invite)) {
                    Some(Ok(present)) => self.library.offer_in(present, offers),
                    _ => {
                        self.events.warn(format_args!("the group {} has a new secret that cannot be used", group.name))
                    }
                }
            }
        }
    }
}
