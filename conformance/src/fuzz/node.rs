//! A whole node, with a member and a stranger who say anything, and a driver that ends its jobs in
//! any order and with any result.

use std::net::SocketAddr;
use std::time::Duration;

use lanfirst_core::bt;
use lanfirst_core::inquiry::{self, Says};
use lanfirst_core::kad::{Body, Message, Version};
use lanfirst_core::link::{Aead, Ciphers, Claim, Connection, Frame, Hello, Identity};
use lanfirst_core::node::{
    Action, Answer, Config, ConnId, Content, Event, Fetch, Held, Inquiry, InquiryId, Limits, Listener, Node,
    OriginFault, Prepared, Probe, Swarm, TransferId, Transmit, Wanted, Write,
};
use lanfirst_core::torrent::InfoBuilder;
use lanfirst_core::{GroupKeys, Id, Instant, Layout};

use crate::sim::Clear;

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
    connection: Connection<Box<dyn Aead + Send>>,
    keys: GroupKeys,
    jobs: Vec<Action>,
    writes: Vec<Write>,
    /// Ours that are open, each with whether it has had its answer.
    inquiries: Vec<(InquiryId, bool)>,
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
        let (mut config, mut swarm) = (Config::default(), Swarm::default());
        // The link target has the real cipher. Here it would only slow every frame down.
        config.aes = Some(|_| Box::new(Clear));
        let ciphers = Ciphers::boxed(config.aes);
        config.resolves_names = true;
        config.chooses_family = true;
        config.look_ups = true;
        if kind & 32 != 0 {
            swarm.tracker_tiers = vec![vec!["http://a/".into(), "http://10.0.0.3/".into()], vec!["http://c/".into()]];
        }
        let mut node = Node::new(now, Identity::new([1; 32]), config, [0; 32]);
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
        (fetch.groups, fetch.origin, fetch.swarm) = (vec![group], kind < 128, Some(swarm.clone()));
        let transfer = match kind % 5 {
            0 => node.share(now, torrent, Some(group), Some(swarm)),
            _ => node.fetch(now, fetch),
        };

        let (local, remote): (SocketAddr, SocketAddr) = (([10, 0, 0, 1], 1).into(), ([10, 0, 0, 2], 1).into());
        let member = node.handle_accept(now, Listener::Link, local, remote)?;
        let stranger = node.handle_accept(now, Listener::BitTorrent, local, remote).unwrap_or(member);
        let (identity, hello) = (Identity::new([2; 32]), Hello::new(1, 1));
        let mut connection = Connection::initiator(&identity, &keys, hello, [3; 32], ciphers);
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
            inquiries: Vec::new(),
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
            15 => self.inquiry_step(choice),
            _ => {}
        }
    }

    /// Starts or ends an inquiry of ours, or has the member ask or answer one.
    fn inquiry_step(&mut self, choice: u8) {
        let (number, flag) = (self.byte(), choice & 8 != 0);
        let keys = [self.content, Id([choice >> 4; 20])].into_iter().skip(usize::from(choice >> 7));
        let says = match choice % 8 {
            0 if flag => {
                let started = self.node.inquire(self.now, Inquiry::new(self.keys.fingerprint(), keys));
                return self.inquiries.extend(started.map(|inquiry| (inquiry, false)));
            }
            0 => return self.inquiries.pop().into_iter().for_each(|(it, _)| self.node.end_inquiry(self.now, it)),
            1 => Says::Ask { clock: self.byte().into(), wants_body: flag, keys: keys.collect() },
            2 => Says::No,
            3 => Says::Wait,
            4 => Says::Transfer,
            5 => {
                let length = self.byte();
                let version = Version { content: self.content, length: length.into(), seen: 1 };
                Says::Have { length: length.into(), sends_body: flag, version: (choice > 127).then_some(version) }
            }
            _ => Says::Body(self.bytes()),
        };
        let mut message = [0; 512];
        let length = inquiry::Message { number: number.into(), says }.encode(&mut message).unwrap_or(0);
        self.send(Frame::Inquiry { group: 0, message: &message[..length] });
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
            Action::Tracker { job, .. } => {
                let body = match choice % 4 {
                    0 => Ok(&b"d5:peersld2:ip4:seed4:porti1eed2:ip8:10.0.0.24:porti1eeee"[..]),
                    1 => Ok(self.bytes()),
                    _ => Err("no route"),
                };
                self.node.handle_tracker(now, job, body);
            }
            Action::LookUp { look_up, wants_body, .. } => {
                let body = &[0; 255][..choice.into()];
                let small = Held::Small { length: choice.into(), version: None, body: wants_body.then_some(body) };
                self.node.handle_held(now, look_up, [Held::Nothing, Held::Shared, small][usize::from(choice % 3)]);
            }
            Action::Resolve { job, .. } => self.node.handle_resolved(now, job, &[[10, 0, 0, choice].into()]),
            Action::Dial { conn, .. } if choice < 128 => self.node.handle_closed(now, conn),
            Action::Dial { conn, address } => self.node.handle_connected(now, conn, address),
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
        let is_job = |action: &Action| !matches!(action, Action::Transmit { .. } | Action::Close { .. });
        self.jobs.extend(std::iter::from_fn(|| self.node.poll_action()).filter(is_job));
        while let Some(event) = self.node.poll_event() {
            if let Event::Answered { inquiry, answer } = &event {
                let open = self.inquiries.iter_mut().find(|(open, _)| open == inquiry);
                assert!(open.is_some_and(|(_, has_answer)| !std::mem::replace(has_answer, true)), "a second answer");
                assert!(!matches!(answer, Answer::Object(object) if object.bytes.len() > inquiry::MAX_OBJECT));
            }
            if let Event::Complete { .. } | Event::Partial { .. } | Event::Failed { .. } = event {
                assert!(!std::mem::replace(&mut self.has_ended, true), "a download ends twice");
            }
            if let (Event::Complete { .. }, Some(progress)) = (event, self.node.progress(self.transfer)) {
                assert_eq!(progress.length, Some(progress.lan_bytes + progress.origin_bytes + progress.reused_bytes));
            }
        }
    }
}
