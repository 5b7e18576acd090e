//! A node's driver, which can be as late and as piecemeal as the faults say.

use std::ops::Range;
use std::time::Duration;

use lanfirst_core::node::{Action, ConnId, Event, Job, Limits, Node, Read, Transmit, Write};

use super::{HostId, Objects, Socket, World};

impl World {
    pub(super) fn drive(&mut self, host: HostId) {
        if self.chance(self.faults.late_polls) {
            let delay = self.up_to(self.faults.jitter_ms + 20);
            return self.later_on(host, delay, move |world| world.drive(host));
        }
        while let Some(event) = self.machines[host.0].node.as_mut().and_then(Node::poll_event) {
            self.check_event(host, &event);
            if let Event::Answered { inquiry, answer } = &event {
                Objects::handle_answer(self, host, *inquiry, answer);
                continue;
            }
            let events = &mut self.machines[host.0].events;
            let is_routine = matches!(event, Event::Accepted { .. } | Event::PeerFound { .. } | Event::PeerLost { .. });
            if !is_routine || events.len() < 1000 {
                events.push((self.now, event));
            }
        }
        while let Some(action) = self.machines[host.0].node.as_mut().and_then(Node::poll_action) {
            self.perform(host, action);
        }
        let machine = &mut self.machines[host.0];
        let Some(deadline) = machine.node.as_ref().and_then(Node::poll_timeout) else { return };
        if machine.timer.is_none_or(|armed| deadline < armed) {
            machine.timer = Some(deadline);
            self.later_on(host, deadline - self.now, move |world| {
                let machine = &mut world.machines[host.0];
                if machine.timer.take_if(|armed| *armed == deadline).is_some() {
                    machine.spins = (world.now, if machine.spins.0 == world.now { machine.spins.1 + 1 } else { 0 });
                    assert!(machine.spins.1 < 1000, "the timer of {host:?} spins");
                    world.with(host, Node::handle_timeout);
                }
            });
        }
    }

    pub(super) fn feed(&mut self, host: HostId, conn: ConnId, socket: Socket, mut bytes: Vec<u8>) {
        if self.chance(self.faults.splits) && bytes.len() > 1 {
            let rest = bytes.split_off(self.rng.usize(1..bytes.len()));
            self.feed(host, conn, socket, bytes);
            return self.feed(host, conn, socket, rest);
        }
        let machine = &mut self.machines[host.0];
        let Some((end, node)) = self.net.ends.get_mut(&socket).zip(machine.node.as_mut()) else { return };
        if end.received.is_empty() {
            end.received = bytes;
        } else {
            end.received.extend(bytes);
        }
        let mut writes = Vec::new();
        let used = node.handle_stream(self.now, conn, &mut end.received, |write, bytes| {
            machine.stores.get_mut(&write.transfer).expect("a write is for a transfer").write(write.offset, bytes);
            writes.push((write, bytes.len()));
        });
        end.received = end.received.split_off(used);
        assert!(end.received.len() < machine.host.config.limits.buffer_size(), "{host:?} leaves too much unread");
        self.finish_writes(host, writes);
        let machine = &self.machines[host.0];
        assert!(machine.unwritten <= 2 * machine.host.config.limits.window, "{host:?} overran its window");
        self.drive(host);
    }

    /// Each write comes with the number of its bytes that count against the window.
    pub(super) fn finish_writes(&mut self, host: HostId, writes: Vec<(Write, usize)>) {
        for (write, length) in writes {
            self.machines[host.0].unwritten += length;
            let delay = self.disk_delay();
            self.later_on(host, delay, move |world| {
                world.machines[host.0].unwritten -= length;
                world.with(host, |node, now| node.handle_written(now, write, true));
            });
        }
    }

    /// Polls a connection for as long as it has something to send and its socket has room.
    pub(super) fn transmit(&mut self, socket: Socket) {
        while let Some(end) = self.net.ends.get(&socket).filter(|end| end.wants_to_send && !end.is_reading)
            && let (host, Some(conn)) = (end.host, end.conn)
            && self.has_room(socket)
        {
            let (smallest, largest) = (Limits::SMALLEST.buffer_size(), Limits::default().buffer_size());
            let size = if self.chance(self.faults.splits) { self.rng.usize(smallest..largest) } else { largest };
            let mut buffer = std::mem::take(&mut self.buffer);
            buffer.resize(largest, 0);
            let node = self.machines[host.0].node.as_mut();
            match node.and_then(|node| node.poll_transmit(self.now, conn, &mut buffer[..size])) {
                Some(Transmit::Bytes(length)) => self.send(socket, buffer[..length].to_vec()),
                Some(Transmit::Read(read)) => {
                    let mut message = Vec::with_capacity(read.gap.end + 16);
                    message.extend(&buffer[..read.gap.start]);
                    self.read(host, socket, read, message);
                }
                None => _ = self.net.ends.entry(socket).and_modify(|end| end.wants_to_send = false),
            }
            self.buffer = buffer;
            self.drive(host);
        }
    }

    fn read(&mut self, host: HostId, socket: Socket, read: Read, mut message: Vec<u8>) {
        let machine = &self.machines[host.0];
        let ok = machine.stores[&read.transfer].read(read.offset, read.gap.len(), &mut message);
        message.resize(read.gap.end + 16, 0);
        message[read.gap.start] ^= u8::from(machine.host.lies);
        self.net.ends.entry(socket).and_modify(|end| end.is_reading = true);
        let delay = self.up_to(self.faults.disk_ms / 4);
        self.later_on(host, delay, move |world| {
            let node = world.machines[host.0].node.as_mut();
            let length = node.map_or(0, |node| node.handle_read(world.now, read, &mut message, ok));
            message.truncate(length);
            world.send(socket, message);
            world.net.ends.entry(socket).and_modify(|end| end.is_reading = false);
            world.drive(host);
            world.transmit(socket);
        });
    }

    fn disk_delay(&mut self) -> Duration {
        Duration::from_micros(50) + self.up_to(self.faults.disk_ms)
    }

    fn perform(&mut self, host: HostId, action: Action) {
        match action {
            Action::Multicast { to, datagram } => self.multicast(host, to, &datagram),
            Action::Dial { conn, address } => _ = self.dial(host, Some(conn), address),
            Action::DialTls { conn, address } => {
                let socket = self.dial(host, Some(conn), address);
                self.net.ends.entry(socket).and_modify(|end| end.is_tls = true);
            }
            Action::Transmit { conn } => {
                if let Some(&socket) = self.machines[host.0].conns.get(&conn) {
                    self.net.ends.entry(socket).and_modify(|end| end.wants_to_send = true);
                    self.later_on(host, Duration::ZERO, move |world| world.transmit(socket));
                }
            }
            Action::Close { conn } => {
                self.machines[host.0].conns.remove(&conn).into_iter().for_each(|it| self.close(it))
            }
            Action::Prepare { job, content, layout } => {
                let served = self.origin.file.clone();
                let prepared = self.store(host, job).prepare(content, layout, served);
                if self.host(host).config.pads_with_zeros {
                    self.store(host, job).pad();
                }
                let delay = self.disk_delay();
                self.later_on(host, delay, move |world| {
                    _ = world.with(host, |it, now| it.handle_prepared(now, job, prepared))
                });
            }
            Action::Verify { job, piece, range } => self.verify(host, job, piece, range),
            Action::Digest { job } => {
                let (digest, delay) = (self.store(host, job).sha256(), self.disk_delay());
                self.later_on(host, delay, move |world| {
                    _ = world.with(host, |it, now| it.handle_digest(now, job, Some(digest)))
                });
            }
            Action::Probe { job } => self.probe(host, job),
            Action::Origin { job, range, length, validator } => {
                self.start_origin_job(host, job, range, length, validator)
            }
            Action::PlainDownload { transfer } => {
                self.origin.plain_downloads.push(super::Transfer { host, id: transfer })
            }
            Action::Tracker { job, url } => self.ask_tracker(host, job, url),
            Action::LookUp { look_up, keys, .. } => {
                let delay = self.disk_delay();
                self.later_on(host, delay, move |world| Objects::look_up(world, host, look_up, keys[0]));
            }
            Action::Wanted { .. } => {}
            Action::Resolve { job, name } => self.resolve(host, job, name),
            other => panic!("the simulator did not ask for {other:?}"),
        }
    }

    fn verify(&mut self, host: HostId, job: Job, piece: u32, range: Range<u64>) {
        let (hash, delay) = (self.store(host, job).sha1(piece, range), self.disk_delay());
        self.later_on(host, delay, move |world| {
            if world.with(host, |node, now| node.handle_verified(now, job, piece, hash)) == Some(true) {
                world.store(host, job).journal.extend(hash.map(|hash| (piece, hash)));
            }
        });
    }

    fn store(&mut self, host: HostId, job: Job) -> &mut super::files::Store {
        self.machines[host.0].stores.get_mut(&job.transfer()).expect("a job is for a transfer")
    }
}
