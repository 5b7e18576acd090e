//! The channels of one link: opening them, and carrying their bytes to and from the transfers.
//!
//! To open a channel is also how one asks whether a member holds some content.

use alloc::vec::Vec;

use super::link::Link;
use crate::Id;
use crate::bt::FastSeed;
use crate::link::{self, Frame, MAX_RECORD};
use crate::node::catalog::Holding;
use crate::node::context::Context;
use crate::node::groups::GroupNumber;
use crate::node::transfers::{BLOCK_HEADERS, Sink, Terms, Transfers};
use crate::node::{Event, MessageKind, Refused, Source, TransferId, Transmit};

/// Channels on one link, open or asked for.
const MAX_CHANNELS: usize = 256;

/// A transfer has at most one open channel on a link.
#[derive(Default)]
pub struct Mux(Vec<Route>);

#[derive(Clone, Copy)]
struct Route {
    number: u32,
    transfer: TransferId,
    group: GroupNumber,
    content: Id,
    /// False while our Open waits for its answer.
    is_open: bool,
}

impl Mux {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The transfers with an open channel.
    pub fn open(&self) -> impl Iterator<Item = TransferId> {
        self.0.iter().filter(|route| route.is_open).map(|route| route.transfer)
    }

    pub fn awaits_answer(&self) -> bool {
        self.0.iter().any(|route| !route.is_open)
    }

    /// Asks for a download under each of its IDs, in each group that it shares with the link.
    pub fn ask(&mut self, cx: &mut Context, link: &mut Link, transfer: TransferId, holding: &Holding) {
        for (group, content) in link.groups().flat_map(|group| holding.keys().map(move |key| (group, key))) {
            let is_shared = cx.groups().id(group).is_some_and(|id| holding.groups().contains(&id));
            let mut own = self.0.iter().filter(|route| route.transfer == transfer);
            let is_asked = own.any(|route| route.is_open || (route.group, route.content) == (group, content));
            if is_shared
                && !is_asked
                && self.0.len() < MAX_CHANNELS
                && let Some(number) = link.next_channel()
            {
                self.0.push(Route { number, transfer, group, content, is_open: false });
                let (length, piece_length) = holding.stated_layout();
                link.send(cx, &Frame::Open { channel: number, group, content, length, piece_length });
            }
        }
    }

    /// The transfer has closed its channel.
    pub fn detach(&mut self, cx: &mut Context, link: &mut Link, transfer: TransferId) {
        if let Some(route) = self.take(|route| route.transfer == transfer && route.is_open) {
            link.send(cx, &Frame::Close { channel: route.number });
        }
    }

    pub fn handle_frame(
        &mut self,
        cx: &mut Context,
        link: &mut Link,
        transfers: &mut Transfers,
        frame: Frame<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Refused> {
        let (Frame::Open { channel, .. }
        | Frame::Accept { channel, .. }
        | Frame::Close { channel }
        | Frame::Data { channel, .. }
        | Frame::Vouch { channel, .. }
        | Frame::BadPiece { channel, .. }
        | Frame::Claim { channel, .. }) = frame
        else {
            return Ok(());
        };
        let (conn, route) = (link.conn(), self.0.iter().find(|route| route.number == channel).copied());
        match (frame, route) {
            (Frame::Open { .. }, Some(_)) => return Err(Refused::Link(link::Error::Frame)),
            (Frame::Open { group, content, length, piece_length, .. }, None) => {
                cx.report_if_room(Event::Accepted { from: link.address(), kind: MessageKind::Open });
                let held = cx.groups().id(group).and_then(|group| transfers.catalog().serving(group, content));
                let route = held.map(|transfer| Route { number: channel, transfer, group, content, is_open: true });
                let stated = route.and_then(|route| self.accept(cx, link, transfers, route, (length, piece_length)));
                let accept = stated.map(|(length, piece_length)| Frame::Accept { channel, length, piece_length });
                link.send(cx, &accept.unwrap_or(Frame::Close { channel }));
            }
            (Frame::Close { .. }, _) => match self.take(|route| route.number == channel) {
                Some(Route { transfer, is_open: true, .. }) => transfers.handle_channel_lost(cx, transfer, conn),
                Some(Route { transfer, .. }) => transfers.with_download(cx, transfer, |it, _| it.handle_declined(conn)),
                None => {}
            },
            (Frame::Data { bytes, .. }, Some(Route { transfer, is_open: true, .. })) => {
                transfers.handle_wire(cx, transfer, conn, bytes, sink).map_err(Refused::Wire)?;
            }
            (_, Some(Route { transfer, is_open: true, .. })) => transfers.handle_frame(cx, transfer, conn, frame),
            (Frame::Accept { length, piece_length, .. }, asked) => {
                self.take(|route| route.number == channel);
                if asked.and_then(|route| self.attach(cx, link, transfers, route, (length, piece_length))).is_none() {
                    link.send(cx, &Frame::Close { channel });
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The next record: the link's own frames and the channels' messages, or else one block.
    pub fn poll_transmit(
        &mut self,
        cx: &mut Context,
        link: &mut Link,
        transfers: &mut Transfers,
        buffer: &mut [u8],
    ) -> Option<Transmit> {
        let conn = link.conn();
        let (mut record, channels_may_send) = link.start_record(cx, buffer)?;
        let open = self.0.iter().enumerate().filter(|(_, route)| route.is_open && channels_may_send);
        for (_, route) in open.clone() {
            record.push_data(route.number, |room| transfers.poll_messages(route.transfer, conn, room));
        }
        if let length @ 1.. = record.len() {
            return link.seal(buffer, length).map(Transmit::Bytes);
        }

        let most = record.room().checked_sub(BLOCK_HEADERS)?;
        let mut blocks =
            open.map(|(place, route)| (place, route, transfers.poll_block(cx, route.transfer, conn, most)));
        let (place, channel, block) = blocks.find_map(|(place, route, block)| Some((place, route.number, block?)))?;
        if let Some((piece, hash)) = block.vouch() {
            _ = record.push(&Frame::Vouch { channel, piece, hash });
        }
        let data = record.push_data(channel, |room| block.write_header(room))?;
        // The channels take turns.
        self.0.rotate_left(place + 1);
        Some(Transmit::Read(block.read(conn, data.end)))
    }

    /// Takes up the far end's Open, and gives our layout. Of two that cross, the initiator's stands.
    fn accept(
        &mut self,
        cx: &mut Context,
        link: &Link,
        transfers: &mut Transfers,
        route: Route,
        stated: (u64, u32),
    ) -> Option<(u64, u32)> {
        let gives_way = link.terms()?.gives_way();
        let stands = |ours: &Route| ours.transfer == route.transfer && (ours.is_open || !gives_way);
        if self.0.len() >= MAX_CHANNELS || self.0.iter().any(stands) {
            return None;
        }
        self.take(|ours| ours.transfer == route.transfer);
        self.attach(cx, link, transfers, route, stated)?;
        transfers.catalog().get(route.transfer).map(Holding::stated_layout)
    }

    fn attach(
        &mut self,
        cx: &mut Context,
        link: &Link,
        transfers: &mut Transfers,
        route: Route,
        stated: (u64, u32),
    ) -> Option<()> {
        let (holding, group) = (transfers.catalog().get(route.transfer)?, cx.groups().id(route.group)?);
        let fits = holding.answers_to(route.content) && holding.groups().contains(&group);
        let terms = Terms {
            link: Some((route.number, group)),
            under_alias: holding.key() != Some(route.content),
            big_blocks: link.terms()?.max_record >= MAX_RECORD,
            ..Terms::new(link.conn(), Source::Member(link.contact()?), FastSeed::of_node(&cx.id()))
        };
        (fits && transfers.attach(cx, route.transfer, terms, stated)).then(|| {
            // Our Opens for the same transfer, in other groups, no longer matter.
            self.0.retain(|other| other.transfer != route.transfer);
            self.0.push(Route { is_open: true, ..route });
        })
    }

    fn take(&mut self, matches: impl Fn(&Route) -> bool) -> Option<Route> {
        let place = self.0.iter().position(matches)?;
        Some(self.0.remove(place))
    }
}
