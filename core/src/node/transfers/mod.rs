//! Shares and downloads, and what they have in common: the request window and the upload slots.
//! They know connections only by their IDs.

mod channel;
mod download;
mod loads;
mod pace;
mod scope;
mod slots;
#[cfg(test)]
mod tests;
mod transfer;
mod upload;
mod window;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use self::channel::Channel;
pub use self::channel::Terms;
pub use self::download::{Download, Sink};
use self::loads::Loads;
use self::scope::Channels;
pub use self::scope::Scope;
use self::slots::{ChannelId, Slots};
use self::transfer::Transfer;
pub use self::upload::{BLOCK_HEADERS, Outgoing};
use self::window::Window;
use super::catalog::{Catalog, Holding, Status};
use super::context::Context;
use super::notice::Notice;
use super::timers::Timer;
use super::{ConnId, Content, Error, Failure, Fetch, Job, OriginFault, Probe, Progress, TransferId, Write};
use crate::Id;
use crate::bt::Violation;
use crate::link::Frame;

pub struct Transfers {
    catalog: Catalog,
    /// Only the holdings that are in use.
    active: BTreeMap<TransferId, Box<(Transfer, Channels)>>,
    window: Window,
    slots: Slots,
    loads: Loads,
    open_channels: usize,
    has_neighbours: bool,
}

impl Transfers {
    pub fn new(cx: &Context) -> Self {
        let (catalog, active, slots, loads) = Default::default();
        let window = Window::new(cx.limits().window);
        Self { catalog, active, window, slots, loads, open_channels: 0, has_neighbours: false }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn downloads(&self) -> Vec<TransferId> {
        self.active.keys().copied().filter(|id| self.download(*id).is_some()).collect()
    }

    pub fn progress(&self, id: TransferId) -> Option<Progress> {
        let pending_bytes = self.download(id).map_or(0, Download::pending_bytes);
        let peers = self.active.get(&id).map_or(0, |active| active.1.len());
        Some(Progress { pending_bytes, peers, ..self.catalog.get(id)?.progress() })
    }

    pub fn readable(&self, id: TransferId) -> u64 {
        let Some((holding, layout)) = self.catalog.get(id).and_then(|it| Some((it, it.layout()?))) else { return 0 };
        let next = holding.first_missing();
        let download = self.download(id).filter(|_| !holding.is_torrent());
        layout.offset(next) + download.map_or(0, |download| download.stored_from_origin(next).into())
    }

    /// The holding of a download that wants more peers.
    pub fn wanting_peers(&self, cx: &Context, id: TransferId) -> Option<&Holding> {
        let wants = self.download(id)?.wants_peers(&self.active.get(&id)?.1);
        self.catalog.get(id).filter(|_| wants && self.open_channels < cx.limits().channels)
    }

    /// Whether blocks are on their way over a channel, in either direction.
    pub fn is_busy(&self, id: TransferId, conn: ConnId) -> bool {
        self.active.get(&id).and_then(|active| active.1.get(conn)).is_some_and(Channel::is_busy)
    }

    pub fn set_has_neighbours(&mut self, has_neighbours: bool) {
        self.has_neighbours = has_neighbours;
    }

    pub fn share(
        &mut self,
        cx: &mut Context,
        content: Content,
        group: Option<Id>,
        has_swarm: bool,
    ) -> Result<TransferId, Error> {
        let id = self.new_id(cx, group.as_slice())?;
        self.catalog.insert(id, Holding::whole(content, group, has_swarm));
        cx.notice(Notice::Publish(id));
        Ok(id)
    }

    pub fn fetch(&mut self, cx: &mut Context, fetch: Fetch) -> Result<TransferId, Error> {
        let id = self.new_id(cx, &fetch.groups)?;
        if cx.config().i2p.is_some() && fetch.origin {
            return Err(Error::I2pOnly);
        }
        self.catalog.insert(id, Holding::wanted(&fetch));
        self.with(cx, id, |transfer, scope, _| transfer.start(Download::new(scope, fetch)));
        Ok(id)
    }

    pub fn remove(&mut self, cx: &mut Context, id: TransferId) {
        self.with(cx, id, |transfer, scope, _| transfer.halt(scope));
        self.catalog.remove(id);
    }

    /// Ends the transfers that have no other group.
    pub fn leave(&mut self, cx: &mut Context, group: Id) {
        let ids: Vec<_> =
            self.catalog.iter().filter(|(_, it)| it.groups().contains(&group)).map(|(id, _)| id).collect();
        for id in ids {
            self.with(cx, id, |transfer, scope, _| match scope.holding.groups() {
                [_] => transfer.end(scope, Failure::Cancelled),
                _ => scope.holding.retain_groups(|other| *other != group),
            });
        }
    }

    /// Cancels every download.
    pub fn stop(&mut self, cx: &mut Context) {
        for id in self.active.keys().copied().collect::<Vec<_>>() {
            self.with_download(cx, id, |download, scope| download.fail(scope, Failure::Cancelled));
            self.with(cx, id, |transfer, scope, _| transfer.halt(scope));
        }
    }

    /// Opens a channel, if there is room, the peer is welcome, and its `stated` layout fits ours.
    pub fn attach(&mut self, cx: &mut Context, id: TransferId, terms: Terms, stated: (u64, u32)) -> bool {
        self.open_channels < cx.limits().channels
            && self.with(cx, id, |transfer, scope, _| transfer.attach(scope, terms, stated))
    }

    pub fn handle_channel_lost(&mut self, cx: &mut Context, id: TransferId, conn: ConnId) {
        self.with(cx, id, |_, scope, _| scope.channels.remove(conn));
    }

    pub fn handle_wire(
        &mut self,
        cx: &mut Context,
        id: TransferId,
        conn: ConnId,
        bytes: &[u8],
        sink: &mut Sink<'_>,
    ) -> Result<(), Violation> {
        self.with(cx, id, |transfer, scope, loads| transfer.handle_wire(scope, loads, conn, bytes, sink).err())
            .map_or(Ok(()), Err)
    }

    pub fn handle_frame(&mut self, cx: &mut Context, id: TransferId, conn: ConnId, frame: Frame<'_>) {
        self.with(cx, id, |transfer, scope, _| transfer.handle_frame(scope, conn, frame));
    }

    pub fn keep_alive(&mut self, cx: &mut Context, id: TransferId, conn: ConnId) {
        self.channel((id, conn)).into_iter().for_each(|channel| channel.keep_alive(cx));
    }

    /// Moves a channel's waiting messages to `out`, and says how long they are.
    pub fn poll_messages(&mut self, id: TransferId, conn: ConnId, out: &mut [u8]) -> usize {
        self.channel((id, conn)).map_or(0, |channel| channel.poll_messages(out))
    }

    pub fn poll_block(&mut self, cx: &mut Context, id: TransferId, conn: ConnId, most: usize) -> Option<Outgoing> {
        self.channel((id, conn)).filter(|channel| channel.has_uploads())?;
        self.with(cx, id, |transfer, scope, loads| transfer.poll_block(scope, loads, conn, most))
    }

    pub fn handle_unreadable(&mut self, cx: &mut Context, id: TransferId) {
        self.with(cx, id, |transfer, scope, _| transfer.end(scope, Failure::Storage));
    }

    pub fn handle_written(&mut self, cx: &mut Context, write: &Write, ok: bool) {
        let was_awaited = self.window.handle_written(write.length as usize);
        self.with_download(cx, write.transfer, |download, scope| download.handle_written(scope, write, ok));
        // This runs for every block, so it steps through the transfers without making a list.
        let mut from = TransferId(0);
        while was_awaited && let Some((&id, _)) = self.active.range(from..).find(|(_, it)| it.0.download().is_some()) {
            self.with_download(cx, id, |download, scope| download.request(scope, None));
            from = TransferId(id.0 + 1);
        }
    }

    pub fn handle_verified(&mut self, cx: &mut Context, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        self.with(cx, job.transfer, |transfer, scope, _| transfer.handle_verified(scope, job, piece, hash))
    }

    pub fn handle_probe(&mut self, cx: &mut Context, job: Job, answer: Result<Probe, OriginFault>) {
        self.with(cx, job.transfer, |transfer, scope, _| transfer.handle_probe(scope, job, answer));
    }

    pub fn handle_timer(&mut self, cx: &mut Context, timer: Timer) {
        match timer {
            Timer::Download(id) => self.with_download(cx, id, Download::handle_timeout),
            // Every input ends with a look at whether the transfer is quiet.
            Timer::Quiet(id) => self.with(cx, id, |_, _, _| {}),
            Timer::Lasting(id) => {
                self.catalog.update(id, |holding| holding.set_status(Status::Lasting));
                cx.notice(Notice::Publish(id));
            }
            Timer::Rechoke => {
                for (id, choking) in self.slots.rechoke(cx) {
                    self.channel(id).into_iter().for_each(|channel| channel.set_choking(cx, choking));
                }
            }
            Timer::Loads => {
                for (id, load) in self.loads.report(cx) {
                    self.channel(id).into_iter().for_each(|channel| channel.send_load(cx, load));
                }
            }
            _ => {}
        }
    }

    /// Passes an input to a download, if it still runs.
    pub fn with_download<T: Default>(
        &mut self,
        cx: &mut Context,
        id: TransferId,
        input: impl FnOnce(&mut Download, &mut Scope<'_>) -> T,
    ) -> T {
        self.with(cx, id, |transfer, scope, _| transfer.download_mut().map(|it| input(it, scope)).unwrap_or_default())
    }

    /// Passes an input to a transfer, which is active from then until it has nothing left to do.
    fn with<T: Default>(
        &mut self,
        cx: &mut Context,
        id: TransferId,
        input: impl FnOnce(&mut Transfer, &mut Scope<'_>, &mut Loads) -> T,
    ) -> T {
        let (window, slots, has_neighbours) = (&mut self.window, &mut self.slots, self.has_neighbours);
        let output = self.catalog.update(id, |holding| {
            let (transfer, channels) = &mut **self.active.entry(id).or_default();
            self.open_channels -= channels.len();
            let scope = &mut Scope { id, cx, holding, channels, window, slots, has_neighbours };
            let output = input(transfer, scope, &mut self.loads);
            transfer.settle(scope, &mut self.loads);
            self.open_channels += channels.len();
            if channels.is_empty() && transfer.is_idle() {
                self.active.remove(&id);
            }
            output
        });
        output.unwrap_or_default()
    }

    fn download(&self, id: TransferId) -> Option<&Download> {
        self.active.get(&id)?.0.download()
    }

    fn channel(&mut self, (id, conn): ChannelId) -> Option<&mut Channel> {
        self.active.get_mut(&id)?.1.get_mut(conn)
    }

    fn new_id(&self, cx: &mut Context, groups: &[Id]) -> Result<TransferId, Error> {
        if groups.iter().any(|group| cx.groups().number(*group).is_none()) {
            return Err(Error::UnknownGroup);
        } else if self.catalog.iter().len() >= cx.limits().transfers {
            return Err(Error::Limit("transfers"));
        }
        Ok(TransferId(cx.serial()))
    }
}
