//! The suite catches faults: each deliberately wrong implementation fails the rule that it breaks.
//!
//! Some are small implementations with one switch thrown, and pass with none. The others are the
//! core behind a wrapper that makes it behave as a client with that fault would.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::time::Duration;

use data_encoding::HEXLOWER;
use lanfirst_conformance::suite::{Fault, Outcome, Reference, Subject, vectors};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

/// Answers the operations in `ops` from their input. No answer stands for a hang.
struct Variant<F> {
    ops: &'static [&'static str],
    answer: F,
}

impl<F: Fn(&str, Value) -> Option<Value>> Subject for Variant<F> {
    fn ask(&mut self, request: &str) -> Result<String, Fault> {
        let mut request: Value = serde_json::from_str(request).unwrap();
        let mut answer = match self.ops.iter().find(|&&op| request["op"] == op) {
            Some(op) => (self.answer)(op, request["input"].take()).ok_or(Fault::Hang(Duration::ZERO))?,
            None => json!({"status": "unsupported"}),
        };
        answer["seq"] = request["seq"].take();
        Ok(answer.to_string())
    }
}

/// The rules that a variant fails. It must pass something, or it would be broken and not just wrong.
fn broken_rules(ops: &'static [&'static str], answer: impl Fn(&str, Value) -> Option<Value>) -> Vec<&'static str> {
    let mut variant = Variant { ops, answer };
    let outcomes: Vec<_> = vectors().iter().map(|vector| (vector.rule(), vector.run(&mut variant))).collect();
    assert!(outcomes.iter().any(|(_, outcome)| *outcome == Outcome::Passed));
    let failed = outcomes.into_iter().filter(|(_, outcome)| matches!(outcome, Outcome::Failed(_)));
    failed.map(|(rule, _)| rule).collect::<BTreeSet<_>>().into_iter().collect()
}

fn core(op: &str, input: Value) -> Option<Value> {
    serde_json::from_str(&Reference.ask(&json!({"seq": 0, "op": op, "input": input}).to_string()).unwrap()).ok()
}

/// The core, after `edit` has had its way with the input.
fn with_input(ops: &'static [&'static str], edit: impl Fn(&mut Value)) -> Vec<&'static str> {
    broken_rules(ops, |op, mut input| {
        edit(&mut input);
        core(op, input)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum SetFault {
    None,
    UnmaskedAddress,
    ZeroedFourthByte,
    LastFourBytes,
    LittleEndianWords,
    SignedWords,
    RepeatedIndices,
    WholeDigests,
    NoEndBelowK,
}

fn allowed_fast(fault: SetFault) -> Vec<&'static str> {
    broken_rules(&["bt.allowed_fast", "i2p.allowed_fast"], |_, input| {
        let bytes = |key: &str| HEXLOWER.decode(input[key].as_str().unwrap().as_bytes()).unwrap();
        let mut x = match input["ip"].as_str() {
            Some(ip) => ip.parse::<Ipv4Addr>().unwrap().octets().to_vec(),
            None if fault == SetFault::LastFourBytes => bytes("destination_hash")[28..].to_vec(),
            None => bytes("destination_hash")[..4].to_vec(),
        };
        if if input["ip"].is_null() { fault == SetFault::ZeroedFourthByte } else { fault != SetFault::UnmaskedAddress }
        {
            x[3] = 0;
        }
        x.extend(bytes("info_hash"));
        let [pieces, k] = ["pieces", "k"].map(|key| input[key].as_i64().unwrap());
        let size = if fault == SetFault::NoEndBelowK && pieces > 0 { k } else { k.min(pieces) } as usize;
        let mut set = Vec::new();
        for _ in 0..1000 {
            if set.len() >= size {
                return Some(json!({"status": "ok", "set": set}));
            }
            x = Sha1::digest(&x).to_vec();
            for &word in x.as_chunks().0 {
                let index = match fault {
                    SetFault::LittleEndianWords => i64::from(u32::from_le_bytes(word)),
                    SetFault::SignedWords => i64::from(i32::from_be_bytes(word)).abs(),
                    _ => i64::from(u32::from_be_bytes(word)),
                } % pieces;
                let has_room = set.len() < size || fault == SetFault::WholeDigests;
                if has_room && (!set.contains(&index) || fault == SetFault::RepeatedIndices) {
                    set.push(index);
                }
            }
        }
        None
    })
}

fn window(span: u64, duplicates_extend: bool) -> Vec<&'static str> {
    broken_rules(&["lanfirst.window"], |_, input| {
        let mut entered = HashMap::new();
        let is_new = |step: &Value| {
            let (now, id) = (step["at"].as_u64().unwrap(), step["message_id"].to_string());
            let is_new = entered.get(&id).is_none_or(|then| now - then >= span);
            if is_new || duplicates_extend {
                entered.insert(id, now);
            }
            is_new
        };
        Some(json!({"status": "ok", "new": input["steps"].as_array()?.iter().map(is_new).collect::<Vec<_>>()}))
    })
}

/// Only the vectors that ask nothing of lanfirst judge these.
const PEER: &[&str] = &["bt.peer"];

fn steps(input: &mut Value) -> &mut [Value] {
    input["steps"].as_array_mut().unwrap()
}

fn hears(step: &Value, kind: &str) -> bool {
    step["message"]["type"] == kind
}

/// Takes a step out without moving the others.
fn forget(step: &mut Value) {
    *step = json!({"do": "receive", "message": {"type": "keep_alive"}});
}

/// A peer that forgets each step that is `lost` once a later one is its `cause`.
fn forgetful(lost: fn(&Value) -> bool, cause: fn(&Value) -> bool) -> Vec<&'static str> {
    with_input(PEER, |input| {
        let last = steps(input).iter().rposition(cause).unwrap_or(0);
        steps(input)[..last].iter_mut().filter(|step| lost(step)).for_each(forget);
    })
}

/// A peer that ignores a message of this kind where it should close.
fn tolerant(kind: &str) -> Vec<&'static str> {
    broken_rules(PEER, |op, mut input| {
        let answer = core(op, input.clone())?;
        match answer["step"].as_u64().map(|index| &mut steps(&mut input)[index as usize]) {
            Some(step) if hears(step, kind) => forget(step),
            _ => return Some(answer),
        }
        core(op, input)
    })
}

#[test]
fn with_no_fault_they_all_pass() {
    for rules in
        [allowed_fast(SetFault::None), window(5000, false), forgetful(|_| true, |_| false), tolerant("nothing")]
    {
        assert_eq!(rules, [""; 0]);
    }
}

macro_rules! caught {
    ($($name:ident: $rule:literal = $rules:expr;)*) => {$(
        #[test]
        fn $name() {
            let rules = $rules;
            assert!(rules.contains(&$rule), "it fails only {rules:?}");
        }
    )*};
}

caught! {
    an_unmasked_address: "fast-set" = allowed_fast(SetFault::UnmaskedAddress);
    a_zeroed_fourth_hash_byte: "i2p-set" = allowed_fast(SetFault::ZeroedFourthByte);
    the_last_four_hash_bytes: "i2p-set" = allowed_fast(SetFault::LastFourBytes);
    little_endian_words: "fast-set" = allowed_fast(SetFault::LittleEndianWords);
    signed_words: "fast-set" = allowed_fast(SetFault::SignedWords);
    repeated_indices: "fast-set" = allowed_fast(SetFault::RepeatedIndices);
    a_set_that_overshoots_k: "fast-11" = allowed_fast(SetFault::WholeDigests);
    no_end_below_k_pieces: "fast-set" = allowed_fast(SetFault::NoEndBelowK);

    a_window_one_millisecond_too_long: "window" = window(5001, false);
    a_window_one_millisecond_too_short: "window" = window(4999, false);
    a_window_that_duplicates_extend: "window" = window(5000, true);

    fast_by_the_peers_bit_alone: "fast-1" = with_input(PEER, |input| input["fast"] = true.into());
    cancel_with_no_answer: "fast-2" = forgetful(|step| hears(step, "request"), |step| hears(step, "cancel"));
    choke_dropping_our_requests: "fast-3" = forgetful(|step| step["do"] == "request", |step| hears(step, "choke"));
    forgetting_cancelled_requests: "fast-4" = forgetful(|step| step["do"] == "request", |step| step["do"] == "cancel");
    ignoring_unrequested_pieces: "fast-4" = tolerant("piece");
    ignoring_unrequested_rejects: "fast-6" = tolerant("reject");
    choking_with_no_rejects: "fast-7" = forgetful(|step| hears(step, "request"), |step| step["do"] == "choke");
    rejects_ahead_of_the_choke: "fast-7" = broken_rules(PEER, |op, input| {
        let mut answer = core(op, input)?;
        if let Some(sent) = answer["sent"].as_array_mut() {
            sent.sort_by_key(|message| message["type"] == "choke");
        }
        Some(answer)
    });
    allowed_fast_read_as_have: "fast-9" = with_input(PEER, |input| {
        for step in steps(input).iter_mut().filter(|step| hears(step, "allowed_fast")) {
            step["message"]["type"] = "have".into();
        }
    });

    a_decoder_that_forgets_between_reads: "bt-messages" = with_input(&["bt.wire.decode"], |input| {
        input["chunks"].as_array_mut().unwrap().truncate(1);
    });
    a_port_range_without_its_end: "announce-source-port" = with_input(&["lanfirst.announce.check"], |input| {
        if input["source_port"] == 17510 {
            input["source_port"] = 0.into();
        }
    });
    a_reply_from_any_node: "rpc-replies" = with_input(&["lanfirst.rpc.trace"], |input| {
        steps(input).iter_mut().for_each(|step| step["peer"] = "00".repeat(20).into());
    });
    a_responder_that_tries_one_group: "link-handshake" = with_input(&["lanfirst.link"], |input| {
        input["secrets"].as_array_mut().unwrap().truncate(1);
    });
    a_proof_that_can_be_reflected: "link-proof" = broken_rules(&["lanfirst.proof"], |op, mut input| {
        input["sender"] = "initiator".into();
        let answer = core(op, input.clone())?;
        input["sender"] = "responder".into();
        if answer["status"] == "ok" { Some(answer) } else { core(op, input) }
    });
}
