//! The frames of the one link: the group proofs, Kademlia's requests and the file's channel.

use lanfirst_core::kad::{self, Body};
use lanfirst_core::link::{ChaCha20Poly1305, Frame, RECORD_HEADER, RECORD_OVERHEAD, Role, Sealer};
use lanfirst_core::{Few, GroupKeys, Id, bt};
use semihosting::println;

use crate::Fault;
use crate::board::Module;
use crate::download::Download;

/// Our number for our only group.
const GROUP: u8 = 0;
/// Room for the longest frame that we send, which is the extension handshake.
const MAX_FRAME: usize = 160;

pub struct Neighbour {
    terms: ([u8; 32], Role),
    out: Outlet,
    /// Its number for our group, once it has proved that it is a member.
    group: Option<u8>,
    wanted: Id,
    /// From its Accept on.
    download: Option<Download>,
    has_pinged: bool,
}

struct Outlet {
    sealer: Sealer<ChaCha20Poly1305>,
    channel: u32,
}

impl Neighbour {
    /// Proves our membership, and asks for the file.
    pub fn greet(
        module: &mut Module,
        terms: ([u8; 32], Role),
        sealer: Sealer<ChaCha20Poly1305>,
        keys: &GroupKeys,
        wanted: Id,
    ) -> Self {
        let channel = (terms.1 == Role::Responder).into();
        let mut out = Outlet { sealer, channel };
        out.send(module, Frame::Proof { group: GROUP, proof: keys.proof(&terms.0, terms.1) });
        out.send(module, Frame::Open { channel, group: GROUP, content: wanted, length: 0, piece_length: 0 });
        Self { terms, out, group: None, wanted, download: None, has_pinged: false }
    }

    pub fn has_sent_the_file(&self) -> bool {
        self.download.as_ref().is_some_and(Download::is_complete)
    }

    pub fn is_done(&self) -> bool {
        self.has_pinged && self.has_sent_the_file()
    }

    pub fn handle_frame(&mut self, module: &mut Module, keys: &GroupKeys, frame: Frame<'_>) -> Result<(), Fault> {
        let (hash, role) = &self.terms;
        match frame {
            Frame::Proof { group, proof } if keys.verify_proof(hash, role.opposite(), &proof) => {
                self.group = Some(group)
            }
            Frame::Rpc { group, message } if self.group == Some(group) => self.answer(module, message)?,
            // We hold nothing for others.
            Frame::Open { channel, .. } => self.out.send(module, Frame::Close { channel }),
            Frame::Accept { channel, .. } if channel == self.out.channel && self.group.is_some() => {
                let send = |message: bt::Message<'_>| self.out.send_wire(module, message);
                self.download.get_or_insert_with(|| Download::new(self.wanted, send));
            }
            Frame::Data { channel, bytes } if channel == self.out.channel => {
                if let Some(download) = &mut self.download {
                    download.handle_bytes(bytes, |message| self.out.send_wire(module, message))?;
                }
            }
            Frame::Close { channel } if channel == self.out.channel && !self.has_sent_the_file() => {
                return Err(Fault::NotServed);
            }
            Frame::Goodbye { .. } => return Err(Fault::Gone),
            _ => {}
        }
        Ok(())
    }

    pub fn say_goodbye(&mut self, module: &mut Module) {
        self.out.send(module, Frame::Goodbye { leaving: true });
    }

    /// The device keeps no contacts and no values, so its lists are empty.
    fn answer(&mut self, module: &mut Module, request: &[u8]) -> Result<(), Fault> {
        let mut message = match kad::Message::decode(request) {
            Err(kad::Malformed::UnknownMethod) => return Ok(()),
            message => message?,
        };
        message.body = match message.body {
            Body::Ping => Body::Pong,
            Body::FindNode { .. } => Body::Nodes { contacts: Few::new() },
            Body::FindValue { .. } => Body::Values { values: Few::new(), contacts: Few::new() },
            Body::Store { .. } => Body::Stored,
            _ => return Ok(()),
        };
        let mut reply = [0; 16];
        let length = message.encode(&mut reply).expect("a reply with empty lists has 11 bytes");
        self.out.send(module, Frame::Rpc { group: GROUP, message: &reply[..length] });
        self.has_pinged |= matches!(message.body, Body::Pong);
        println!("answered a {:?}", message.body.method());
        Ok(())
    }
}

impl Outlet {
    fn send(&mut self, module: &mut Module, frame: Frame<'_>) {
        let mut record = [0; MAX_FRAME + RECORD_OVERHEAD];
        let length = frame.encode(&mut record[RECORD_HEADER..]);
        let length = length.and_then(|length| self.sealer.seal(&mut record, length).ok());
        module.send(&record[..length.expect("our frames fit MAX_FRAME")]);
    }

    fn send_wire(&mut self, module: &mut Module, message: bt::Message<'_>) {
        message.encode(|bytes| self.send(module, Frame::Data { channel: self.channel, bytes }));
    }
}
