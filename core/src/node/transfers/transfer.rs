//! A holding that is in use: being served to some peer, or being downloaded, or both.

use alloc::boxed::Box;
use core::time::Duration;

use super::channel::{Channel, Heard, Terms};
use super::download::{Download, Outcome, Sink};
use super::loads::Loads;
use super::scope::Scope;
use super::upload::{Outgoing, Upload};
use crate::bt::Violation;
use crate::link::{Frame, Load};
use crate::node::catalog::Status;
use crate::node::notice::Notice;
use crate::node::timers::Timer;
use crate::node::{Action, ConnId, Event, Failure, Job, OriginFault, OriginReason, Probe};

/// A finished download that is still served after this long is there to stay.
const LASTING: Duration = Duration::from_secs(40);

#[derive(Default)]
pub struct Transfer {
    upload: Upload,
    download: Option<Box<Download>>,
    /// A probe that has outlived its download, and may yet say that the content is private.
    late_probe: Option<Job>,
}

impl Transfer {
    pub fn is_idle(&self) -> bool {
        self.download.is_none() && self.upload.is_idle() && self.late_probe.is_none()
    }

    pub fn download(&self) -> Option<&Download> {
        self.download.as_deref()
    }

    pub fn download_mut(&mut self) -> Option<&mut Download> {
        self.download.as_deref_mut()
    }

    pub fn start(&mut self, download: Download) {
        self.download = Some(Box::new(download));
    }

    /// Opens a channel, if the peer is welcome and the layout that it has `stated` fits ours.
    pub fn attach(&mut self, scope: &mut Scope<'_>, terms: Terms, stated: (u64, u32)) -> bool {
        let is_welcome = scope.holding.key().is_some()
            && scope.channels.get(terms.conn).is_none()
            && !scope.holding.tally().is_banned(&terms.source)
            && self.download().is_none_or(Download::takes_peers);
        if !is_welcome || !self.agrees_with(scope, stated) {
            return false;
        }
        scope.channels.insert(Channel::new(scope.cx, terms, scope.holding));
        self.download.iter_mut().for_each(|download| download.handle_channel(scope, terms.conn));
        true
    }

    pub fn handle_wire(
        &mut self,
        scope: &mut Scope<'_>,
        loads: &mut Loads,
        conn: ConnId,
        mut bytes: &[u8],
        sink: &mut Sink<'_>,
    ) -> Result<(), Violation> {
        let fast_set = scope.slots.allowed_fast(scope.cx);
        while let Some(channel) = scope.channels.get_mut(conn) {
            let on_piece = |piece| self.download.iter_mut().for_each(|download| download.count_copy(piece));
            let Some(heard) = channel.receive(scope.cx, scope.holding, fast_set, &mut bytes, on_piece)? else { break };
            match heard {
                Heard::Interest(is_interested) => self.handle_interest(scope, loads, conn, is_interested),
                // Two ends that both want nothing have nothing to say.
                _ if scope.holding.is_complete() && channel.wants_nothing(scope.holding.have().count()) => {
                    scope.close_where(|channel| channel.conn() == conn);
                }
                Heard::ExtensionHandshake => {
                    loads.set(scope.cx, (scope.id, conn), channel.machine(), channel.peer().is_peer_interested());
                }
                Heard::Have if scope.channels.len() > 1 => self.upload.suggest(scope, conn),
                _ => {}
            }
            if let Some(download) = &mut self.download {
                download.handle_heard(scope, conn, heard, sink);
            }
        }
        self.download.iter_mut().for_each(|download| download.request(scope, Some(conn)));
        Ok(())
    }

    /// A frame of the link, on an open channel.
    pub fn handle_frame(&mut self, scope: &mut Scope<'_>, conn: ConnId, frame: Frame<'_>) {
        match (frame, &mut self.download) {
            (Frame::Vouch { piece, hash, .. }, Some(download)) => download.handle_vouch(scope, conn, piece, hash),
            (Frame::Claim { claim, .. }, Some(download)) => download.handle_claim(scope, conn, claim),
            (Frame::BadPiece { piece, .. }, _) => self.upload.handle_complaint(scope, piece),
            // The far end has learnt the layout since the channel was opened.
            (Frame::Accept { length, piece_length, .. }, _) => {
                let agrees = self.agrees_with(scope, (length, piece_length));
                scope.close_where(|channel| !agrees && channel.conn() == conn);
            }
            _ => {}
        }
    }

    pub fn poll_block(
        &mut self,
        scope: &mut Scope<'_>,
        loads: &mut Loads,
        conn: ConnId,
        most: usize,
    ) -> Option<Outgoing> {
        let block = self.upload.poll_block(scope, conn, most)?;
        loads.count_sent(scope.channels.get(conn)?.machine(), block.len());
        Some(block)
    }

    /// True if a download has gained the piece.
    pub fn handle_verified(&mut self, scope: &mut Scope<'_>, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        if self.upload.finds_damage(scope, job, piece, hash) {
            self.end(scope, Failure::Storage);
        }
        self.download.as_mut().is_some_and(|download| download.handle_verified(scope, job, piece, hash))
    }

    pub fn handle_probe(&mut self, scope: &mut Scope<'_>, job: Job, answer: Result<Probe, OriginFault>) {
        if let Some(download) = &mut self.download {
            download.handle_probe(scope, job, answer);
        } else if self.late_probe.take_if(|late| *late == job).is_some() && answer.is_ok_and(|probe| probe.private) {
            scope.holding.make_private();
            scope.close_where(|_| true);
        }
    }

    /// Fails a download, or withdraws what is complete.
    pub fn end(&mut self, scope: &mut Scope<'_>, failure: Failure) {
        if let Some(download) = &mut self.download {
            download.fail(scope, failure);
        } else if scope.holding.is_complete() {
            scope.cx.report(Event::Withdrawn { transfer: scope.id });
            self.halt(scope);
        }
    }

    /// Stops everything, with no event.
    pub fn halt(&mut self, scope: &mut Scope<'_>) {
        core::mem::take(self).download.iter_mut().for_each(|download| download.fail(scope, Failure::Cancelled));
        scope.holding.set_status(Status::Ended);
        scope.close_where(|_| true);
        for timer in [Timer::Download, Timer::Quiet, Timer::Lasting] {
            scope.cx.cancel(timer(scope.id));
        }
    }

    /// Follows every input: acts on the end of the download, and on the end of channels.
    pub fn settle(&mut self, scope: &mut Scope<'_>, loads: &mut Loads) {
        let transfer = scope.id;
        if let Some(outcome) = self.download().and_then(Download::outcome) {
            let is_whole = outcome == Outcome::Complete && scope.holding.has_every_piece();
            match outcome {
                Outcome::Complete if is_whole => self.complete(scope),
                // Its first and last pieces reach into files that the driver does not keep.
                Outcome::Complete => scope.cx.report(Event::Complete { transfer }),
                Outcome::Partial(failure) => scope.cx.report(Event::Partial { transfer, failure }),
                Outcome::Failed(failure) => scope.cx.report(Event::Failed { transfer, failure }),
                Outcome::Plain => {
                    scope.cx.report(Event::UsingOrigin { transfer, reason: OriginReason::Unversioned });
                    scope.cx.act(Action::PlainDownload { transfer });
                    scope.cx.notice(Notice::Abandoned(transfer));
                }
            }
            if !is_whole {
                self.halt(scope);
            }
        }
        while let Some(channel) = scope.channels.poll_closed() {
            if let Some(content) = scope.holding.content().filter(|it| channel.was_supplied(it.layout().pieces())) {
                scope.cx.report_if_room(Event::Delivered { content: content.id(), to: channel.terms().source });
            }
            scope.slots.remove((transfer, channel.conn()));
            loads.remove((transfer, channel.conn()), channel.machine());
            self.download.iter_mut().for_each(|download| download.handle_channel_closed(scope, &channel));
        }
        self.upload.report_if_quiet(scope);
    }

    fn agrees_with(&mut self, scope: &mut Scope<'_>, stated: (u64, u32)) -> bool {
        match (scope.holding.layout(), &mut self.download) {
            _ if stated.1 == 0 => true,
            (Some(ours), _) => (ours.length(), ours.piece_length()) == stated,
            (None, download) => download.as_mut().is_some_and(|download| download.handle_stated_layout(scope, stated)),
        }
    }

    fn handle_interest(&mut self, scope: &mut Scope<'_>, loads: &mut Loads, conn: ConnId, is_interested: bool) {
        let Some(channel) = scope.channels.get_mut(conn) else { return };
        let (id, source) = ((scope.id, conn), channel.terms().source);
        let downloads = loads.set(scope.cx, id, channel.machine(), is_interested);
        if is_interested && channel.peer().is_choking() {
            // It must hear of our load before blocks fill its socket.
            if downloads > 1 {
                channel.send_load(scope.cx, Load { downloads, rate: 0 });
            }
            self.upload.suggest(scope, conn);
        }
        let choking = scope.slots.handle_interest(scope.cx, id, &source, is_interested);
        scope.channels.get_mut(conn).into_iter().for_each(|channel| channel.set_choking(scope.cx, choking));
    }

    fn complete(&mut self, scope: &mut Scope<'_>) {
        self.late_probe = self.download.take().and_then(|download| download.probe_that_may_forbid());
        // Content that no group has had a part in belongs to none of them.
        let is_unsettled = scope.holding.groups().len() > 1;
        scope.holding.retain_groups(|_| !is_unsettled);
        scope.holding.set_status(Status::Fresh);
        scope.cx.cancel(Timer::Download(scope.id));
        scope.cx.wake_in(Timer::Lasting(scope.id), LASTING);
        scope.cx.report(Event::Complete { transfer: scope.id });
        scope.cx.notice(Notice::Publish(scope.id));
        scope.cx.notice(Notice::Advanced(scope.id));
        let (pieces, is_private) = (scope.holding.have().count(), scope.holding.is_private());
        scope.close_where(|channel| is_private || channel.wants_nothing(pieces) || (is_unsettled && channel.is_link()));
        scope.channels.iter_mut().for_each(|channel| channel.send_extension_handshake(scope.cx, scope.holding));
        self.upload.start_lingering(scope.now());
    }
}
