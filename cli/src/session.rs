//! A running client, whose events are shown while the command waits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use async_io::Timer;
use futures_lite::{FutureExt, future};
use indicatif::HumanDuration;
use lanfirst_host::text::printable_path;
use lanfirst_host::{Card, Client, Config, Error, Event, Events, Id, Invite, Source};
use serde_json::json;

use crate::args::{Options, Runtime};
use crate::console::{bytes, console};
use crate::interrupt;

const MAX_CARDS: usize = 4096;

pub struct Session {
    pub client: Client,
    events: Events,
    /// The first path that was withdrawn.
    withdrawn: RefCell<Option<PathBuf>>,
    cards: RefCell<BTreeMap<Id, Card>>,
    /// The content whose deliveries are news.
    pub shared: Option<Id>,
}

impl Session {
    pub fn start(options: &Options, config: Config, groups: &[Invite]) -> Result<Self, Error> {
        let client = match options.runtime {
            Runtime::Smol => lanfirst_smol::start(config),
            Runtime::Std => lanfirst_std::start(config),
        }?;
        interrupt::register(&client)?;
        groups.iter().try_for_each(|invite| client.join(invite).map(drop))?;
        if let Some(port) = client.status().port.filter(|_| log::log_enabled!(log::Level::Info)) {
            log::info!("node {} accepts links on TCP port {port}", client.id());
        }
        Ok(Self {
            events: client.events(),
            client,
            withdrawn: RefCell::default(),
            cards: RefCell::default(),
            shared: None,
        })
    }

    /// Shows the events that come before `work` completes.
    pub fn until<T>(&self, work: impl Future<Output = T>) -> T {
        let show_all = async {
            while self.show_next().await {}
            future::pending().await
        };
        future::block_on(show_all.or(work))
    }

    /// Shows the events that come during a call that blocks.
    pub fn beside<T: Send>(&self, call: impl FnOnce(&Client) -> Result<T, Error> + Send) -> Result<T, Error> {
        let (client, (sender, result)) = (&self.client, async_channel::bounded(1));
        thread::scope(|scope| {
            let started = thread::Builder::new().spawn_scoped(scope, move || sender.try_send(call(client)).is_ok());
            started.map_err(|error| Error::Other(format!("cannot start a thread: {error}")))?;
            self.until(result.recv()).unwrap_or(Err(Error::Cancelled))
        })
    }

    /// Serves one thing until stopped, or until it has changed.
    pub fn serve_one(&self) -> Result<(), Error> {
        while self.withdrawn.borrow().is_none() && future::block_on(self.show_next()) {}
        let gone = |path: PathBuf| format!("{} is no longer served; share it again", printable_path(&path));
        self.withdrawn.take().map_or(Ok(()), |path| Err(Error::FileSystem(gone(path))))
    }

    pub fn serve_all(&self) {
        while future::block_on(self.show_next()) {}
    }

    /// Gives neighbours this long to answer.
    pub fn listen_for(&self, span: Duration) -> Result<(), Error> {
        let stopped = async {
            while self.show_next().await {}
            Err(Error::Cancelled)
        };
        let elapsed = async {
            Timer::after(span).await;
            Ok(())
        };
        future::block_on(elapsed.or(stopped))
    }

    pub fn card(&self, member: Id) -> Option<Card> {
        self.cards.borrow().get(&member).cloned()
    }

    /// Stops the client, and shows its last events.
    pub fn end(self) {
        self.client.stop();
        self.serve_all();
    }

    /// False once the client has stopped.
    async fn show_next(&self) -> bool {
        let Some(event) = self.events.recv().await else { return false };
        show(&event);
        match event {
            Event::Withdrawn { path, .. } => _ = self.withdrawn.borrow_mut().get_or_insert(path),
            Event::Card { from, card, .. } if self.cards.borrow().len() < MAX_CARDS => {
                _ = self.cards.borrow_mut().insert(from, card)
            }
            Event::Delivered { content, to, .. } if Some(content) == self.shared => {
                let address =
                    if let Source::Member(member) = to { member.address.ip().to_string() } else { to.to_string() };
                console().note(format_args!("{address} has fetched it all."));
                let _ = console().json(&json!({"event": "fetched", "address": address}));
            }
            _ => {}
        }
        true
    }
}

fn show(event: &Event) {
    let console = console();
    match event {
        Event::Warning(line) => console.warn(line),
        Event::Hashing { hashed, length, .. } => {
            console.progress("reading", *hashed, Some(*length), &format!("{} of {}", bytes(*hashed), bytes(*length)));
        }
        Event::Withdrawn { path, reason, .. } => {
            console.warn(format_args!("withdrew {}: {reason}", printable_path(path)));
            let _ = console.json(&json!({"event": "withdrawn", "path": path.to_string_lossy(), "reason": reason}));
        }
        Event::PossiblyStale { seen, .. } => {
            let age = HumanDuration(seen.elapsed().unwrap_or_default());
            console.warn(format_args!("possibly stale: this is the version that a neighbour saw {age} ago"));
        }
        Event::BadSource { source, .. } => console.warn(format_args!("{source} sent wrong bytes, and is dropped")),
        Event::UsingOrigin { reason, .. } => log::info!("going to the origin: {reason}"),
        Event::InterfaceFound { address, .. } => log::info!("using {address}"),
        Event::InterfaceLost { address, .. } => log::info!("lost {address}"),
        Event::PeerFound { id, address, .. } => log::info!("found {id} at {address}"),
        Event::PeerLost { id, .. } => log::info!("lost {id}"),
        Event::Refused { from, reason, .. } => log::debug!("refused {from}: {reason}"),
        Event::Accepted { from, kind, .. } => log::debug!("accepted {kind:?} from {from}"),
        _ => {}
    }
}
