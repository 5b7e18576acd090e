//! A BitTorrent peer that does only what a test says.

use lanfirst_conformance::sim::{File, HostId, Socket, World};
use lanfirst_core::bt::{Block, Decoder, Handshake, Message, Part};

use crate::secs;

pub const BT_PORT: u16 = 6881;
pub const BLOCK: u32 = 16384;

pub struct Puppet {
    pub socket: Socket,
    pub is_closed: bool,
    /// Messages without a payload, as they came.
    pub heard: Vec<Message<'static>>,
    pub blocks: Vec<Block>,
    /// The node's requests that the test has not taken.
    pub requests: Vec<Block>,
    pub extended: Vec<u8>,
    handshake_left: usize,
    decoder: Decoder,
}

impl Puppet {
    pub fn greet(world: &mut World, socket: Socket, file: &File, fast: bool) -> Self {
        let peer_id = std::array::from_fn(|at| format!("{socket:?}{:20}", "").as_bytes()[at]);
        world.send(
            socket,
            Handshake { fast, extended: true, info_hash: file.torrent().id(), peer_id }.encode().to_vec(),
        );
        let (heard, blocks, requests, extended) = Default::default();
        let (handshake_left, decoder) = (Handshake::SIZE, Decoder::default());
        Self { socket, is_closed: false, heard, blocks, requests, extended, handshake_left, decoder }
    }

    /// Dials a node's BitTorrent port from a new machine.
    pub fn dial(world: &mut World, node: HostId, file: &File, fast: bool) -> Self {
        let host = world.add_host();
        let socket = world.connect(host, (world.address(node).ip(), BT_PORT).into());
        world.run_for(secs(0.001));
        Self::greet(world, socket, file, fast)
    }

    pub fn say(&self, world: &mut World, messages: &[Message<'_>]) {
        let mut bytes = Vec::new();
        messages.iter().for_each(|message| message.encode(|part| bytes.extend(part)));
        world.send(self.socket, bytes);
    }

    pub fn serve(&self, world: &mut World, file: &File, block: Block) {
        let offset = (file.torrent().layout().offset(block.piece) + u64::from(block.begin)) as usize;
        let data = Part::whole(&file.bytes()[offset..][..block.length as usize]);
        self.say(world, &[Message::Piece { piece: block.piece, begin: block.begin, data }]);
    }

    /// Lets time pass, and takes in what has come.
    pub fn wait(&mut self, world: &mut World, seconds: f64) {
        world.run_for(secs(seconds));
        let Some(bytes) = world.receive(self.socket) else { return self.is_closed = true };
        let skipped = self.handshake_left.min(bytes.len());
        self.handshake_left -= skipped;
        let mut rest = &bytes[skipped..];
        while let Some(message) = self.decoder.decode(&mut rest).unwrap() {
            self.heard.push(match message {
                Message::Piece { piece, begin, data } => {
                    self.blocks.extend(data.is_last().then_some(Block { piece, begin, length: data.total }));
                    continue;
                }
                Message::Extended { payload, .. } => {
                    self.extended.extend(payload.bytes);
                    continue;
                }
                Message::Request(block) => {
                    self.requests.push(block);
                    Message::Request(block)
                }
                Message::Cancel(block) => Message::Cancel(block),
                Message::Reject(block) => Message::Reject(block),
                Message::AllowedFast(piece) => Message::AllowedFast(piece),
                Message::Suggest(piece) => Message::Suggest(piece),
                Message::Have(piece) => Message::Have(piece),
                Message::Choke => Message::Choke,
                Message::Unchoke => Message::Unchoke,
                Message::HaveAll => Message::HaveAll,
                Message::HaveNone => Message::HaveNone,
                Message::Interested => Message::Interested,
                _ => continue,
            });
        }
    }

    pub fn offers(&self) -> Vec<u32> {
        self.heard
            .iter()
            .filter_map(|it| if let Message::AllowedFast(piece) = it { Some(*piece) } else { None })
            .collect()
    }

    pub fn count(&self, kind: impl Fn(&Message<'_>) -> bool) -> usize {
        self.heard.iter().filter(|message| kind(message)).count()
    }
}
