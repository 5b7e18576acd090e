//! The shim between the runner's JSON and lanfirst's core. It translates, and decides nothing.

mod announce;
mod card;
mod folders;
mod frames;
mod ids;
mod info;
mod inquiry;
mod link;
mod node;
mod peer;
mod rpc;
mod tls;
mod token;
mod url;
mod wire;

use std::fmt::Display;
use std::panic;

use data_encoding::HEXLOWER;
use lanfirst_core::{GroupKeys, Id};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Fault, Subject, excerpt};

/// lanfirst's own core, as a [`Subject`].
#[derive(Clone, Copy, Debug)]
pub struct Reference;

impl Subject for Reference {
    fn ask(&mut self, request: &str) -> Result<String, Fault> {
        let request: Value = serde_json::from_str(request).map_err(|error| Fault::Crash(error.to_string()))?;
        let answer = panic::catch_unwind(|| perform(Input(&request))).map_err(|_| Fault::Crash("panicked".into()))?;
        let (status, mut fields) = match answer {
            Ok(fields) => ("ok", fields),
            Err(Stop::Refused(fields)) => ("refused", fields),
            Err(Stop::Unsupported) => ("unsupported", json!({})),
            Err(Stop::BadRequest(problem)) => return Err(Fault::Crash(excerpt(&problem))),
        };
        fields["seq"] = request["seq"].clone();
        fields["status"] = status.into();
        Ok(fields.to_string())
    }
}

fn perform(request: Input<'_>) -> Answer {
    let input = request.field("input");
    match request.text("op")? {
        "bt.allowed_fast" | "i2p.allowed_fast" | "lanfirst.allowed_fast" => peer::allowed_fast(input),
        "i2p.offers" | "lanfirst.offers" => peer::offers(input),
        "bt.peer" | "lanfirst.peer" => peer::trace(input),
        "bt.handshake.decode" => wire::decode_handshake(input),
        "bt.handshake.encode" => wire::encode_handshake(input),
        "bt.wire.decode" | "lanfirst.wire.decode" => wire::decode(input),
        "bt.wire.encode" => wire::encode(input),
        "bt.extension.decode" | "lanfirst.extension.decode" => wire::decode_extension(input),
        "bt.metadata.decode" => wire::decode_metadata(input),
        "bt.metadata.encode" => wire::encode_metadata(input),
        "i2p.destination" => ids::destination(input),
        "i2p.name" => ids::name(input),
        "lanfirst.id" => ids::identify(input),
        "lanfirst.distance" => ids::distance(input),
        "lanfirst.layout" => ids::layout(input),
        "lanfirst.url" => url::describe(input),
        "lanfirst.samples" => url::samples(input),
        "lanfirst.announce.encode" => announce::encode(input),
        "lanfirst.announce.check" => announce::check(input),
        "lanfirst.announce.trace" => announce::trace(input),
        "lanfirst.window" => announce::window(input),
        "lanfirst.link" => link::run(input),
        "lanfirst.proofs" => link::proofs(input),
        "lanfirst.proof" => link::verify_proof(input),
        "lanfirst.frames.decode" => frames::decode(input),
        "lanfirst.frames.encode" => frames::encode(input),
        "lanfirst.share_name" => folders::share_name(input),
        "lanfirst.symlink" => folders::symlink(input),
        "lanfirst.load.decode" => wire::decode_load(input),
        "lanfirst.card.decode" => card::decode(input),
        "lanfirst.inquiry.decode" => inquiry::decode(input),
        "lanfirst.inquiry.encode" => inquiry::encode(input),
        "lanfirst.info.decode" => info::decode(input),
        "lanfirst.rpc.decode" => rpc::decode(input),
        "lanfirst.rpc.encode" => rpc::encode(input),
        "lanfirst.rpc.trace" => rpc::trace(input),
        "lanfirst.table" => rpc::table(input),
        "lanfirst.member" => node::trace(input),
        "lanfirst.answer" => node::answer(input),
        "lanfirst.opening" => tls::opening(input),
        "lanfirst.ways" => tls::ways(input),
        "lanfirst.duplicate" => node::duplicate(input),
        "lanfirst.claims" => frames::outranks(input),
        "lanfirst.seniority" => frames::seniority(input),
        "lanfirst.invite.decode" => token::decode_invite(input),
        "lanfirst.invite.encode" => token::encode_invite(input),
        "lanfirst.magnet.decode" => token::decode_link(input),
        "lanfirst.magnet.encode" => token::encode_link(input),
        _ => Err(Stop::Unsupported),
    }
}

/// The fields of an `ok` answer, or why there is none.
type Answer<T = Value> = Result<T, Stop>;

enum Stop {
    Refused(Value),
    Unsupported,
    BadRequest(String),
}

fn refuse(reason: impl Display) -> Stop {
    Stop::Refused(json!({"reason": reason.to_string()}))
}

fn hex(bytes: &[u8]) -> String {
    HEXLOWER.encode(bytes)
}

/// Part of a request, with typed access to its fields.
#[derive(Clone, Copy)]
struct Input<'a>(&'a Value);

impl<'a> Input<'a> {
    fn field(self, key: &str) -> Self {
        Self(&self.0[key])
    }

    fn has(self, key: &str) -> bool {
        !self.0[key].is_null()
    }

    fn get<T: DeserializeOwned>(self, key: &str) -> Answer<T> {
        T::deserialize(&self.0[key]).map_err(|_| bad(key))
    }

    fn text(self, key: &str) -> Answer<&'a str> {
        self.0[key].as_str().ok_or_else(|| bad(key))
    }

    fn list(self, key: &str) -> Answer<impl Iterator<Item = Input<'a>> + use<'a>> {
        Ok(self.0[key].as_array().ok_or_else(|| bad(key))?.iter().map(Self))
    }

    fn bytes(self, key: &str) -> Answer<Vec<u8>> {
        HEXLOWER.decode(self.text(key)?.as_bytes()).map_err(|_| bad(key))
    }

    fn byte_strings(self, key: &str) -> Answer<Vec<Vec<u8>>> {
        let decode = |text: &String| HEXLOWER.decode(text.as_bytes()).map_err(|_| bad(key));
        self.get::<Vec<String>>(key)?.iter().map(decode).collect()
    }

    fn array<const N: usize>(self, key: &str) -> Answer<[u8; N]> {
        self.bytes(key)?.try_into().map_err(|_| bad(key))
    }

    fn id(self, key: &str) -> Answer<Id> {
        self.array(key).map(Id)
    }

    /// A random 64-bit value. It travels as hex, since many JSON readers keep only 53 bits.
    fn token(self, key: &str) -> Answer<u64> {
        self.array(key).map(u64::from_be_bytes)
    }

    fn groups(self) -> Answer<Vec<GroupKeys>> {
        let keys = |secret: Vec<u8>| Ok(GroupKeys::new(&secret.try_into().map_err(|_| bad("secrets"))?));
        self.byte_strings("secrets")?.into_iter().map(keys).collect()
    }
}

fn bad(key: &str) -> Stop {
    Stop::BadRequest(format!("the request has no usable `{key}`"))
}
