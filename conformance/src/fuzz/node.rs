//! A whole node, with a member and a stranger who say anything, and a driver that ends its jobs in
//! any order and with any result.

use std::net::SocketAddr;
use std::time::Duration;

use lanfirst_core::bt;
use lanfirst_core::kad::{Body, Message};
use lanfirst_core::link::{Ciphers, Claim, Connection, Frame, Hello, Identity};
use lanfirst_core::node::{
    Action, Config, ConnId, Content, Event, Fetch, Limits, Listener, Node, OriginFault, Prepared, Probe, Swarm,
    TransferId, Transmit, Wanted, Write,
};
use lanfirst_core::torrent::InfoBuilder;
use lanfirst_core::{GroupKeys, Id, Instant, Layout};

const LENGTH: u64 = 100;
const RIGHT: [u8; 20] = [1; 20];
const DIGEST: [u8; 32] = [2; 32];
const BUFFER: usize = Limits::SMALLEST.buffer_size();

struct Harness<'a> {
    input: &'a [u8],
    node: Node,
    now: Instant,
    transfer: TransferId,
    content: Id,
    layout: Layout,
    member: ConnId,
    stranger: ConnId,
    connection: Connection,
    keys: GroupKeys,
    jobs: Vec<Action>,
    writes: Vec<Write>,
    has_ended: bool,
}

/// The first byte chooses a share or a kind of download, and the rest is a script.
pub fn node(input: &[u8]) {
    let Some((&kind, input)) = input.split_first() else { return };
    let Some(mut harness) = Harness::new(kind, input) else { panic!("a member could not link") };
    harness.drain();
    for _ in 0..2000 {
        if harness.input.is_empty() {
            break;
        }
        harness.step();
        harness.drain();
    }
    harness.node.stop(harness.now);
    harness.node.handle_timeout(harness.now + Duration::from_secs(1));
    assert!(std::iter::from_fn(|| harness.node.poll_event()).any(|event| event == Event::Stopped));
}

impl<'a> Harness<'a> {
    fn new(kind: u8, input: &'a [u8]) -> Option<Self> {
        let (now, keys) = (Instant::ZERO, GroupKeys::new(&[7; 32]));
        let mut node = Node::new(now, Identity::new([1; 32]), Config::default(), [0; 32]);
        let group = node.join(now, keys.clone()).ok()?;
        let info = InfoBuilder::new("f", 16).single(LENGTH, false).finish([RIGHT; 7].as_flattened());
        let torrent = Content::torrent(info).ok()?;
        let (info_hash, name, file) = (torrent.id(), Id([3; 20]), Layout::standard(LENGTH).ok()?);
        let (wanted, content, layout) = match kind % 5 {
            0 | 1 => (Wanted::Torrent(torrent.clone()), info_hash, torrent.layout()),
            2 => (Wanted::InfoHash(info_hash), info_hash, torrent.layout()),
            3 => (Wanted::Name(name), Id::of_version(name, b"0", LENGTH), file),
            _ => (Wanted::Sha256 { digest: DIGEST, name: Some(name) }, Id::of_sha256(&DIGEST), file),
        };
        let mut fetch = Fetch::new(wanted);
        (fetch.groups, fetch.origin, fetch.swarm) = (vec![group], kind < 128, Some(Swarm::default()));
        let transfer = match kind % 5 {
            0 => node.share(now, torrent, Some(group), Some(Swarm::default())),
            _ => node.fetch(now, fetch),
        };

        let (local, remote): (SocketAddr, SocketAddr) = (([10, 0, 0, 1], 1).into(), ([10, 0, 0, 2], 1).into());
        let member = node.handle_accept(now, Listener::Link, local, remote)?;
        let stranger = node.handle_accept(now, Listener::BitTorrent, local, remote).unwrap_or(member);
        let (identity, hello) = (Identity::new([2; 32]), Hello::new(1, 1));
        let mut connection = Connection::initiator(&identity, &keys, hello, [3; 32], Ciphers::PORTABLE);
        node.handle_stream(now, member, &mut connection.poll_handshake()?, |_, _| {});
        let mut reply = [0; BUFFER];
        let Transmit::Bytes(length) = node.poll_transmit(now, member, &mut reply)? else { return None };
        connection.handle_bytes(&mut reply[..length], [(0, &keys)]).ok()?;
        node.handle_stream(now, member, &mut connection.poll_handshake()?, |_, _| {});

        let (transfer, jobs, writes) = (transfer.ok()?, Vec::new(), Vec::new());
        let mut harness = Self {
            input,
            node,
            now,
            transfer,
            content,
            layout,
            member,
            stranger,
            connection,
            keys,
            jobs,
            writes,
            has_ended: false,
        };
        // The first record carries the proof, and this frame is skipped.
        harness.send(Frame::Unknown { kind: 0, body: &[] });
        if stranger != member {
            let greeting = bt::Handshake { fast: kind & 64 == 0, extended: true, info_hash, peer_id: [9; 20] };
            harness.stream(stranger, &mut greeting.encode());
        }
        Some(harness)
    }

    fn byte(&mut self) -> u8 {
        self.input.split_off_first().copied().unwrap_or(0)
    }

    fn bytes(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte()).min(self.input.len());
        self.input.split_off(..length).unwrap_or_default()
    }

    fn step(&mut self) {
        let (op, choice) = (self.byte(), self.byte());
        let (channel, piece) = (u32::from(op >> 6), u32::from(choice % 8));
        let (length, piece_length) = match choice % 4 {
            0 | 1 => (LENGTH, self.layout.piece_length()),
            2 => (0, 0),
            _ => (choice.into(), Layout::DEFAULT_PIECE_LENGTH),
        };
        match op % 16 {
            0 => self.send(Frame::Open { channel, group: 0, content: self.content, length, piece_length }),
            1 => self.send(Frame::Accept { channel, length, piece_length }),
            2 => self.send(Frame::Vouch { channel, piece, hash: if choice < 128 { RIGHT } else { [0; 20] } }),
            3 => {
                let (node, beat, seniority, rate) =
                    (Id([choice % 3; 20]), self.byte().into(), self.byte(), 1 << (choice % 32));
                self.send(Frame::Claim { channel, claim: Claim { node, beat, seniority, capped: choice > 127, rate } });
            }
            4 => {
                let body = self.bytes();
                self.send(Frame::Unknown { kind: choice, body });
            }
            5 => {
                let mut message = [0; 64];
                let request = Message { request_id: 1, body: Body::FindValue { key: self.content } };
                let length = request.encode(&mut message).unwrap_or(0);
                self.send(Frame::Rpc { group: 0, message: &message[..length] });
            }
            6..=9 => {
                let bytes = self.wire_message(choice);
                match op % 16 {
                    6 | 7 => self.send(Frame::Data { channel, bytes: &bytes }),
                    _ => self.stream(self.stranger, &mut bytes.clone()),
                }
            }
            10 => {
                self.now = self.now + Duration::from_millis(u64::from(choice).pow(2));
                let fires = (0..100).take_while(|_| {
                    self.node.handle_timeout(self.now);
                    self.node.poll_timeout().is_some_and(|deadline| deadline <= self.now)
                });
                assert!(fires.count() < 100, "the timer spins");
            }
            11 if !self.writes.is_empty() => {
                let write = self.writes.remove(usize::from(choice) % self.writes.len());
                self.node.handle_written(self.now, write, choice != 255);
            }
            12 | 13 if !self.jobs.is_empty() => {
                let action = self.jobs.remove(usize::from(choice) % self.jobs.len());
                self.end_job(action);
            }
            14 => self.transmit(if choice < 128 { self.member } else { self.stranger }, choice != 7),
            15 if choice < 8 => self.node.handle_closed(self.now, if choice < 4 { self.member } else { self.stranger }),
            _ => {}
        }
    }

    /// Mostly well formed, so that the script gets somewhere.
    fn wire_message(&mut self, choice: u8) -> Vec<u8> {
        let piece = u32::from(self.byte() % 8);
        let block = bt::Block { piece, begin: 0, length: self.layout.size(piece) };
        let message = match choice % 16 {
            0 => bt::Message::HaveAll,
            1 => bt::Message::HaveNone,
            2 => bt::Message::Have(piece),
            3 => bt::Message::Unchoke,
            4 => bt::Message::Choke,
            5 => bt::Message::Interested,
            6 => bt::Message::Request(block),
            7 => bt::Message::Reject(block),
            8 => bt::Message::AllowedFast(piece),
            9..=11 => bt::Message::Piece { piece, begin: 0, data: bt::Part::whole(&[0; 100][..block.length as usize]) },
            12 => bt::Message::Extended { id: piece as u8, payload: bt::Part::whole(self.bytes()) },
            13 => bt::Message::Bitfield(bt::Part::whole(self.bytes())),
            _ => return self.bytes().to_vec(),
        };
        let mut bytes = Vec::new();
        message.encode(|part| bytes.extend(part));
        bytes
    }

    fn end_job(&mut self, action: Action) {
        let (choice, now) = (self.byte(), self.now);
        let fault = [OriginFault::Changed, OriginFault::Unreachable, OriginFault::NotFound][usize::from(choice % 3)];
        match action {
            Action::Probe { job } => {
                let mut probe = Probe::default();
                probe.length = Some(LENGTH + u64::from(choice >> 4 & 1)).filter(|_| choice != 3);
                (probe.validator, probe.private) = (Some((choice >> 5).to_string()), choice == 4);
                self.node.handle_probe(now, job, if choice < 200 { Ok(probe) } else { Err(fault) });
            }
            Action::Prepare { job, .. } => {
                let prepared =
                    if choice < 128 { Prepared::Empty } else { Prepared::Resumed(vec![(0, RIGHT), (9, RIGHT)]) };
                self.node.handle_prepared(now, job, prepared);
            }
            Action::Verify { job, piece, .. } => {
                let hash = Some(if choice < 128 { RIGHT } else { [choice; 20] }).filter(|_| choice != 255);
                self.node.handle_verified(now, job, piece, hash);
            }
            Action::Digest { job } => {
                self.node.handle_digest(now, job, Some(if choice < 128 { DIGEST } else { [0; 32] }))
            }
            Action::Origin { job, range, length, validator } if choice < 200 && !range.is_empty() => {
                let bytes = &[0; 200][..usize::from(choice).min((range.end - range.start) as usize)];
                let writes = &mut self.writes;
                if self.node.handle_origin_data(now, job, range.start, bytes, |write, _| writes.push(write)) {
                    let range = range.start + bytes.len() as u64..range.end;
                    self.jobs.push(Action::Origin { job, range, length, validator });
                }
            }
            Action::Origin { job, .. } => {
                self.node.handle_origin_end(now, job, if choice < 230 { Ok(()) } else { Err(fault) })
            }
            _ => {}
        }
    }

    fn send(&mut self, frame: Frame<'_>) {
        let mut buffer = [0; BUFFER];
        let mut record = self.connection.start_record(&mut buffer, [(0, &self.keys)]).expect("the link is up");
        assert!(record.push(&frame), "the script's frames are short");
        let length = record.len();
        let length = self.connection.seal(&mut buffer, length).expect("the record is not too long");
        self.stream(self.member, &mut buffer[..length]);
    }

    fn stream(&mut self, conn: ConnId, bytes: &mut [u8]) {
        let (length, writes) = (bytes.len(), &mut self.writes);
        let used = self.node.handle_stream(self.now, conn, bytes, |write, bytes| {
            assert!(write.offset + bytes.len() as u64 <= 255, "a write past the end");
            writes.push(write);
        });
        assert!(used <= length);
    }

    fn transmit(&mut self, conn: ConnId, can_read: bool) {
        let mut buffer = [0; BUFFER];
        while let Some(transmit) = self.node.poll_transmit(self.now, conn, &mut buffer) {
            if let Transmit::Read(read) = transmit {
                let end = read.offset + read.gap.len() as u64;
                let missing = self.node.missing(read.transfer);
                assert!(
                    missing.iter().all(|gap| gap.end <= read.offset || end <= gap.start),
                    "it serves what it lacks"
                );
                self.node.handle_read(self.now, read, &mut buffer, can_read);
            }
        }
    }

    fn drain(&mut self) {
        let is_job =
            |action: &Action| !matches!(action, Action::Transmit { .. } | Action::Close { .. } | Action::Dial { .. });
        self.jobs.extend(std::iter::from_fn(|| self.node.poll_action()).filter(is_job));
        while let Some(event) = self.node.poll_event() {
            if let Event::Complete { .. } | Event::Partial { .. } | Event::Failed { .. } = event {
                assert!(!std::mem::replace(&mut self.has_ended, true), "a download ends twice");
            }
            if let (Event::Complete { .. }, Some(progress)) = (event, self.node.progress(self.transfer)) {
                assert_eq!(progress.length, Some(progress.lan_bytes + progress.origin_bytes + progress.reused_bytes));
            }
        }
    }
}
