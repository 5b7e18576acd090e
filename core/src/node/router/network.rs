//! The node's calls that concern groups, datagrams and connections.

use core::net::SocketAddr;

use super::{Life, Node};
use crate::card::Card;
use crate::inquiry::{Message, Says};
use crate::kad::{Contact, Malformed};
use crate::link::{self, FRAME_HEADER, Frame, MIN_RECORD, RECORD_HEADER};
use crate::node::inquiries::Thread;
use crate::node::links::Link;
use crate::node::socket::{Socket, crowded_out};
use crate::node::transfers::Sink;
use crate::node::{ConnId, Error, Event, Interface, Listener, Read, Refused, Transmit, Write};
use crate::pool::Purpose;
use crate::{GroupKeys, Id, Instant};

impl Node {
    /// The longest payload of [`send_message`](Self::send_message).
    pub const MAX_MESSAGE: usize = MIN_RECORD - FRAME_HEADER - 1;

    /// Joins a group, unless we are in it already, and returns its fingerprint.
    pub fn join(&mut self, now: Instant, keys: GroupKeys) -> Result<Id, Error> {
        self.step(now, |node| {
            node.check_running()?;
            let id = keys.fingerprint();
            if node.cx.config().i2p.is_some() {
                return Err(Error::I2pOnly);
            } else if node.cx.groups().number(id).is_none() {
                let group = node.cx.groups_mut().add(id, keys)?;
                node.links.join(&mut node.cx, group);
                node.dht.join(&mut node.cx, group, id);
                node.inquiries.join(&node.cx, group);
                node.discovery.join(&mut node.cx, group);
            }
            Ok(id)
        })
    }

    /// Leaves a group. Its downloads end as cancelled, and its shares are withdrawn.
    pub fn leave(&mut self, now: Instant, group: Id) {
        self.step(now, |node| {
            let Some(number) = node.cx.groups().number(group) else { return };
            node.transfers.leave(&mut node.cx, group);
            node.inquiries.leave(&mut node.cx, number);
            node.discovery.leave(number);
            node.dht.leave(&mut node.cx, &mut node.links, number);
            node.links.leave(&mut node.cx, number);
            node.cx.groups_mut().remove(number);
        });
    }

    /// The members in a group's routing table.
    pub fn contacts(&self, group: Id) -> impl Iterator<Item = Contact> {
        self.cx.groups().number(group).into_iter().flat_map(|group| self.dht.contacts(group))
    }

    /// Whether the link to a member is inside TLS; or without one, whether the next would be.
    pub fn uses_tls(&self, member: Contact) -> bool {
        self.links.uses_tls(&self.cx, member)
    }

    /// Sends one of the embedder's own messages, of a `kind` from 0 to 127, dialling the member if
    /// need be. It is lost if the link fails. The member gets it as [`Event::Message`].
    pub fn send_message(&mut self, now: Instant, peer: Id, group: Id, kind: u8, payload: &[u8]) -> Result<(), Error> {
        if kind >= 0x80 || payload.len() > Self::MAX_MESSAGE {
            return Err(Error::Limit("a message's kind and length"));
        }
        self.send_to(now, peer, group, |group| Frame::Custom { kind, group, payload })
    }

    /// Asks a member for its card, which comes as [`Event::Card`] unless it has none to give.
    pub fn ask_for_card(&mut self, now: Instant, peer: Id, group: Id) -> Result<(), Error> {
        self.send_to(now, peer, group, |group| Frame::Card { group, card: &[] })
    }

    /// Answers [`Event::CardWanted`].
    pub fn send_card(&mut self, now: Instant, peer: Id, group: Id, card: &Card) -> Result<(), Error> {
        let card = card.encode();
        self.send_to(now, peer, group, |group| Frame::Card { group, card: &card })
    }

    /// Gives the whole list of addresses in use, once their sockets are ready. Links on addresses
    /// that have gone are closed, and a new address starts a search.
    pub fn set_interfaces(&mut self, now: Instant, interfaces: &[Interface]) {
        self.step(now, |node| {
            let before = node.cx.replace_interfaces(interfaces);
            let mut found = interfaces.iter().filter(|interface| !before.contains(interface));
            found.clone().for_each(|interface| node.cx.report_if_room(Event::InterfaceFound(*interface)));
            for lost in before.iter().filter(|interface| !interfaces.contains(interface)) {
                node.cx.report_if_room(Event::InterfaceLost(*lost));
                let is_gone = interfaces.iter().all(|interface| interface.address != lost.address);
                for conn in
                    node.conns_where(|socket| is_gone && socket.local().is_some_and(|it| it.ip() == lost.address))
                {
                    node.discovery.handle_links_cut(&mut node.cx);
                    node.close(conn);
                }
            }
            if found.next().is_some() {
                node.discovery.handle_new_address(&mut node.cx);
                node.swarms.handle_new_address(&mut node.cx);
            }
        });
    }

    /// Adds the address of a member, for networks that drop multicast. It is dialled until it
    /// answers, and again whenever the node is short of neighbours. The first 256 are kept.
    pub fn add_peer(&mut self, now: Instant, address: SocketAddr) {
        self.step(now, |node| node.discovery.add_peer(&mut node.cx, address));
    }

    /// Announces again and looks round, as after a start.
    pub fn seek(&mut self, now: Instant) {
        self.step(now, |node| node.discovery.look_around(&mut node.cx));
    }

    /// A datagram has come to an announcement socket. `from` must keep its IPv6 scope.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        self.step(now, |node| node.discovery.handle_datagram(&mut node.cx, from, datagram));
    }

    /// A datagram has come to a socket for BEP 14.
    pub fn handle_lsd(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        self.step(now, |node| node.swarms.handle_lsd(&mut node.cx, &node.strangers, from, datagram));
    }

    /// A connection has come in. `None` means that the driver must close it.
    pub fn handle_accept(
        &mut self,
        now: Instant,
        listener: Listener,
        local: SocketAddr,
        remote: SocketAddr,
    ) -> Option<ConnId> {
        self.step(now, |node| {
            let is_served = match listener {
                Listener::Link => node.cx.groups().keys().next().is_some(),
                Listener::BitTorrent => !node.swarms.is_empty() && node.cx.config().i2p.is_none(),
            };
            if !is_served || node.life != Life::Running {
                return None;
            }
            let unproved = node.links.iter().filter(|link| link.terms().is_none()).map(Link::socket);
            if let Some(conn) = crowded_out(unproved.chain(node.strangers.greeting()), node.cx.limits().unauthenticated)
            {
                node.refuse(conn, Refused::Limit("unauthenticated"));
            }
            let socket = Socket::accepted(&mut node.cx, local, remote);
            let conn = socket.conn();
            match listener {
                Listener::Link => {
                    node.discovery.handle_dial_from(&node.cx, socket.remote());
                    node.links.accept(&mut node.cx, socket);
                }
                Listener::BitTorrent => node.strangers.accept(&node.cx, socket),
            }
            Some(conn)
        })
    }

    /// Shows the first byte of an accepted connection, without taking it. True means that it opens
    /// TLS: the driver answers as a server, with any certificate, and passes on what is inside.
    ///
    /// Only a driver that sets [`Config::tls`](crate::node::Config::tls) needs it.
    pub fn handle_first_byte(&mut self, now: Instant, conn: ConnId, byte: u8) -> bool {
        self.step(now, |node| node.links.get_mut(conn).is_some_and(|link| link.handle_first_byte(&node.cx, byte)))
    }

    /// An [`Action::Dial`](crate::node::Action::Dial) has connected.
    pub fn handle_connected(&mut self, now: Instant, conn: ConnId, local: SocketAddr) {
        self.step(now, |node| match node.strangers.socket_mut(conn) {
            Some(socket) => _ = socket.handle_connected(&mut node.cx, local),
            None => node.links.handle_connected(&mut node.cx, conn, local),
        });
    }

    /// A connection has ended, or a dial has failed. No [`Close`](crate::node::Action::Close)
    /// follows.
    pub fn handle_closed(&mut self, now: Instant, conn: ConnId) {
        self.step(now, |node| {
            node.links.handle_closed(&mut node.cx, conn);
            node.strangers.handle_closed(&mut node.cx, conn);
        });
    }

    /// Takes bytes that have arrived, decrypting in place, and says how many it has used. The rest,
    /// always less than [`Limits::buffer_size`](crate::node::Limits::buffer_size), must come again with
    /// what follows it.
    ///
    /// Content goes to `write`. The node requests only what its window has room for, so `write` can
    /// queue it without blocking.
    pub fn handle_stream(
        &mut self,
        now: Instant,
        conn: ConnId,
        bytes: &mut [u8],
        mut write: impl FnMut(Write, &[u8]),
    ) -> usize {
        self.step(now, |node| {
            let used = match node.links.get(conn) {
                Some(_) => node.read_link(conn, bytes, &mut write),
                None => node.strangers.handle_stream(&mut node.cx, conn, &mut node.transfers, bytes, &mut write),
            };
            let used = used.inspect_err(|reason| node.refuse(conn, *reason)).ok();
            used.filter(|_| node.socket(conn).is_some()).unwrap_or(bytes.len())
        })
    }

    /// Puts the next bytes for a connection at the start of `buffer`: one record, or one block.
    ///
    /// The buffer must hold the [smallest](crate::node::Limits::SMALLEST) `buffer_size`, and records are
    /// cut to fit it.
    pub fn poll_transmit(&mut self, now: Instant, conn: ConnId, buffer: &mut [u8]) -> Option<Transmit> {
        self.step(now, |node| match node.links.get(conn) {
            Some(_) => node.links.poll_transmit(&mut node.cx, conn, &mut node.transfers, buffer),
            None => node.strangers.poll_transmit(&mut node.cx, conn, &mut node.transfers, buffer),
        })
    }

    /// Finishes a [`Transmit::Read`] whose gap has been filled, or could not be. Gives the number of
    /// bytes to send from the start of `buffer`. Go on polling after it.
    pub fn handle_read(&mut self, now: Instant, read: Read, buffer: &mut [u8], ok: bool) -> usize {
        self.step(now, |node| {
            if !ok {
                node.transfers.handle_unreadable(&mut node.cx, read.transfer);
            }
            let Some((socket, cx)) = node.socket(read.conn) else { return 0 };
            socket.handle_read(cx);
            match node.links.get_mut(read.conn) {
                _ if !ok => 0,
                Some(link) => link.seal(buffer, read.gap.end - RECORD_HEADER).unwrap_or(0),
                None => read.gap.end.min(buffer.len()),
            }
        })
    }

    fn send_to<'a>(
        &mut self,
        now: Instant,
        peer: Id,
        group: Id,
        frame: impl FnOnce(u8) -> Frame<'a>,
    ) -> Result<(), Error> {
        self.step(now, |node| {
            node.check_running()?;
            let group = node.cx.groups().number(group).ok_or(Error::UnknownGroup)?;
            let linked = node.links.to_peer(peer).filter(|link| link.has_proved(group)).and_then(Link::contact);
            let contact =
                linked.or_else(|| node.dht.contacts(group).find(|it| it.id == peer)).ok_or(Error::UnknownPeer)?;
            let conn = node.links.reach(&mut node.cx, group, contact, Purpose::Rpc);
            let link = conn.and_then(|conn| node.links.get_mut(conn)).ok_or(Error::Limit("dialled"))?;
            link.send_in(&mut node.cx, group, &frame(group)).then_some(()).ok_or(Error::Limit("backlog"))
        })
    }

    fn read_inquiry(&mut self, conn: ConnId, group: u8, message: &[u8]) -> Result<(), Refused> {
        let Self { cx, links, inquiries, answers, .. } = self;
        let Message { number, says } = match Message::decode(message) {
            Err(Malformed::UnknownMethod) => return Ok(()),
            other => other.map_err(|_| Refused::Link(link::Error::Frame))?,
        };
        let thread = Thread { conn, group, number };
        match (says, links.get(conn).and_then(Link::peer)) {
            (Says::Ask { clock, wants_body, keys }, Some(asker)) => {
                let ahead = inquiries.ahead_of(cx, (clock, asker), group, &keys);
                answers.handle_question(cx, links, thread, (keys, wants_body), ahead);
            }
            (says, _) => inquiries.handle_answer(cx, thread, says),
        }
        Ok(())
    }

    /// Whatever follows from one frame has happened before the next is looked at.
    fn read_link(&mut self, conn: ConnId, bytes: &mut [u8], sink: &mut Sink<'_>) -> Result<usize, Refused> {
        let mut used = 0;
        while let (length @ 1.., mut frames) = self.links.receive(&mut self.cx, conn, &mut bytes[used..])? {
            used += length;
            while let Some(frame) = self.links.poll_frame(&mut self.cx, conn, &mut frames)? {
                self.route_notices();
                let Self { cx, links, dht, transfers, .. } = self;
                match frame {
                    Frame::Rpc { group, message } => {
                        dht.handle_message(cx, links, transfers.catalog(), conn, group, message)?
                    }
                    Frame::Inquiry { group, message } => self.read_inquiry(conn, group, message)?,
                    _ => links.handle_frame(cx, conn, transfers, frame, sink)?,
                }
            }
            self.route_notices();
        }
        Ok(used)
    }
}
