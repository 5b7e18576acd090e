//! The life of links: dialling through the pool, the handshake, duplicates, and the end.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::groups::Slot;
use super::member::{Cause, Dial, Link, Member, Phase};
use super::socket::Socket;
use super::{ConnId, DIAL_TIMEOUT, Event, Node, Refused};
use crate::Id;
use crate::kad::Contact;
use crate::link::{self, Aead, ChaCha20Poly1305, Cipher, Frame, Handshake, Hello, RECORD_OVERHEAD, Role, Session};
use crate::pool::Purpose;

/// After this much silence a link is pinged.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(120);
/// A Ping may queue behind a socket buffer full of blocks.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// Links that come up further apart than this did not cross: the far end has lost the older one.
pub(super) const CROSSING: Duration = Duration::from_secs(2);

impl Node {
    /// The link to `contact`, dialled if need be. `None` means that the pool has no room yet.
    pub(super) fn reach(&mut self, contact: Contact, group: Slot, purpose: Purpose) -> Option<ConnId> {
        let dial = Dial { group, cause: Cause::Contact(contact.id) };
        self.link_to(&contact.id).or_else(|| self.dial(contact.address, dial, purpose))
    }

    /// Prefers a link that is up to one that is being dialled.
    pub(super) fn link_to(&self, peer: &Id) -> Option<ConnId> {
        let links = self.members.values().filter(|member| member.peer() == Some(*peer));
        links.max_by_key(|member| member.link().is_some()).map(|member| member.socket.conn)
    }

    pub(super) fn dial(&mut self, address: SocketAddr, dial: Dial, purpose: Purpose) -> Option<ConnId> {
        let conn = ConnId(self.cx.next_serial());
        let grant = self.pool.acquire(self.cx.now, conn, purpose)?;
        if let Some(evicted) = grant.evicted {
            self.close(evicted);
        }
        self.cx.counters.dials += 1;
        let socket = Socket::dial(&mut self.cx, conn, address, DIAL_TIMEOUT);
        let mut member = Member::new(socket, Phase::Connecting, Some(dial));
        match purpose {
            Purpose::Rpc => member.rpc_lease = Some(grant.lease),
            Purpose::Download => member.download_lease = Some(grant.lease),
        }
        self.members.insert(conn, member);
        Some(conn)
    }

    pub(super) fn accept_member(&mut self, socket: Socket) {
        self.note_dial_from(socket.remote);
        let handshake = Handshake::responder(&self.identity, self.hello(), self.cx.random_bytes());
        self.members.insert(socket.conn, Member::new(socket, Phase::Handshake(Box::new(handshake)), None));
    }

    pub(super) fn start_handshake(&mut self, conn: ConnId) {
        let hello = self.hello();
        let Some(member) = self.members.get_mut(&conn) else { return };
        let Some(group) = member.dial.and_then(|dial| self.groups.get(dial.group)) else { return self.close(conn) };
        let mut handshake = Handshake::initiator(&self.identity, &group.keys, hello, self.cx.random_bytes());
        member.socket.send(&mut self.cx, &handshake.poll_transmit().unwrap_or_default());
        member.phase = Phase::Handshake(Box::new(handshake));
    }

    /// Takes one handshake message, and says how long it was.
    pub(super) fn read_handshake(&mut self, conn: ConnId, bytes: &[u8]) -> Result<usize, link::Error> {
        let Some(member) = self.members.get_mut(&conn) else { return Ok(0) };
        let Phase::Handshake(handshake) = &mut member.phase else { return Err(link::Error::NotHandshake) };
        let used = handshake.handle_bytes(bytes, self.groups.iter().map(|group| &group.keys))?;
        if let Some(message) = handshake.poll_transmit() {
            member.socket.send(&mut self.cx, &message);
            self.discovery.expect_a_link();
        }
        if let Some(session) = handshake.poll_session() {
            self.establish(conn, session);
        }
        Ok(used)
    }

    pub(super) fn drop_member(&mut self, conn: ConnId) {
        let Some(member) = self.members.remove(&conn) else { return };
        self.pool.handle_closed(&conn);
        self.kademlia.may_proceed = true;
        for slot in member.channels.iter().filter(|slot| slot.is_open) {
            if let Some(transfer) = self.transfers.get_mut(&slot.transfer) {
                transfer.handle_channel_lost(&mut self.cx, conn);
            }
        }
        if let Some(dial) = member.dial.filter(|_| member.link().is_none()) {
            self.cx.counters.failed_dials += 1;
            match dial.cause {
                Cause::Contact(id) if member.socket.local.is_none() => self.lose_contact(&id, Some(member.address())),
                Cause::Answer { nonce, beckon_at: Some(_) } if member.socket.local.is_none() => {
                    self.beckon(dial.group, nonce);
                }
                _ => {}
            }
        }
        self.fail_requests_on(conn, member.socket.local.is_some());
    }

    pub(super) fn tend_members(&mut self) {
        while let Some(conn) = self.pool.poll_expired(self.cx.now) {
            self.close(conn);
        }
        let due = self.members.values().filter(|member| self.cx.is_due(member.socket.deadline));
        for conn in due.map(|member| member.socket.conn).collect::<Vec<_>>() {
            let Some(member) = self.members.get_mut(&conn) else { continue };
            if member.groups().next().is_some() && !member.suspect && !member.parting {
                member.suspect = true;
                member.socket.deadline = self.cx.after(PING_TIMEOUT);
                self.ping_link(conn);
            } else {
                self.close(conn);
            }
        }
    }

    /// Gives each dialled link the leases that its present use calls for.
    ///
    /// A channel that moves no blocks still brings news of pieces and claims, so it keeps its link
    /// as long as that leaves room to dial further holders.
    pub(super) fn review_leases(&mut self) {
        let (limits, now) = (self.cx.config.limits, self.cx.now);
        let mut spare = limits.dialled.saturating_sub(2 * limits.reserved);
        for (&conn, member) in self.members.iter_mut().filter(|(_, it)| it.socket.dialled && it.dial.is_none()) {
            let is_busy = member.channels.iter().any(|slot| {
                !slot.is_open || self.transfers.get(&slot.transfer).is_some_and(|transfer| transfer.is_busy_on(conn))
            });
            let for_download = is_busy || (!member.channels.is_empty() && spare > 0);
            spare = spare.saturating_sub(for_download.into());
            for (lease, purpose, is_needed) in [
                (&mut member.download_lease, Purpose::Download, for_download),
                (&mut member.rpc_lease, Purpose::Rpc, member.requests > 0),
            ] {
                if let Some(lease) = lease.take_if(|_| !is_needed) {
                    self.pool.release(now, lease, true);
                    self.kademlia.may_proceed = true;
                } else if is_needed && lease.is_none() {
                    *lease = self.pool.acquire(now, conn, purpose).map(|grant| grant.lease);
                }
            }
        }
    }

    fn hello(&self) -> Hello {
        let config = &self.cx.config;
        let mut hello = Hello::new(self.nonce, config.port);
        hello.max_record = (config.limits.buffer_size() - RECORD_OVERHEAD) as u32;
        hello.aes = config.aes.is_some();
        hello
    }

    fn establish(&mut self, conn: ConnId, session: Session) {
        let Session { peer, hello, role, hash, .. } = session;
        let Some(member) = self.members.get_mut(&conn) else { return };
        let mut address = member.socket.remote;
        if !member.socket.dialled {
            address.set_port(hello.port);
        }
        let aes = self.cx.config.aes.filter(|_| session.cipher == Cipher::Aes256Gcm);
        let portable = |key: &[u8; 32]| Box::new(ChaCha20Poly1305::new(key)) as Box<dyn Aead + Send>;
        member.phase = Phase::Up(Link {
            cipher: link::Link::new(session, aes.unwrap_or(portable)),
            contact: Contact { id: peer, address },
            nonce: hello.nonce,
            role,
            hash,
            since: self.cx.now,
            heard: self.cx.now,
            groups: Vec::new(),
            next_channel: (role == Role::Responder).into(),
        });
        self.pool.handle_connected(&conn);
        for group in self.groups.iter() {
            let proof = group.keys.proof(&hash, role);
            member.send(&mut self.cx, &Frame::Proof { group: group.slot, proof });
        }

        if let Some(Dial { cause: Cause::Contact(expected), .. }) = member.dial
            && expected != peer
        {
            member.held.clear();
            self.lose_contact(&expected, Some(address));
            self.fail_requests_on(conn, false);
        }
        if peer == self.cx.id {
            if hello.nonce != self.nonce {
                self.cx.notify(Event::Clone { address });
            }
            // Parting lets the third message out, so that a clone learns of the clash too.
            return self.part(conn, false);
        }
        self.drop_duplicate(conn, peer, hello, hash);
        self.limit_accepted(conn);
    }

    /// Both ends apply this rule, and so keep the same link.
    fn drop_duplicate(&mut self, conn: ConnId, peer: Id, hello: Hello, hash: [u8; 32]) {
        let others = self.members.iter().filter(|(other, it)| **other != conn && it.peer() == Some(peer));
        let Some((other, old)) = others.filter_map(|(other, member)| Some((*other, member.link()?))).next() else {
            return;
        };
        let crossed = old.nonce == hello.nonce && self.cx.now - old.since < CROSSING;
        let (loser, winner) = if crossed && old.hash < hash { (conn, other) } else { (other, conn) };
        let held = self.members.get_mut(&loser).map(|member| core::mem::take(&mut member.held));
        self.close(loser);
        let Some(member) = self.members.get_mut(&winner) else { return };
        // Requests are made again by themselves; the embedder's messages are not.
        for (group, frame) in held.into_iter().flatten().filter(|(_, frame)| frame[0] >= 0x80) {
            if member.has_proved(group) {
                member.send_encoded(&mut self.cx, &frame);
            } else {
                member.held.push((group, frame));
            }
        }
        self.ask_member(winner);
    }

    fn limit_accepted(&mut self, newest: ConnId) {
        let accepted = self.members.values().filter(|member| !member.socket.dialled && member.link().is_some());
        if accepted.clone().count() <= self.cx.config.limits.accepted {
            return;
        }
        let others = accepted.filter(|member| member.socket.conn != newest);
        let idlest = others.min_by_key(|member| (!member.channels.is_empty(), member.link().map(|link| link.heard)));
        self.refuse(idlest.map_or(newest, |member| member.socket.conn), Refused::Limit("accepted"));
    }
}
