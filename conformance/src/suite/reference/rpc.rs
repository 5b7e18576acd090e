use std::net::{IpAddr, SocketAddr};

use lanfirst_core::kad::{self, Body, Bucket, Contact, MAX_MESSAGE, Malformed, Message, Requests, Table, Version};
use lanfirst_core::{Few, Instant};
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, hex, refuse};

pub(super) fn decode(input: Input<'_>) -> Answer {
    Ok(json!({"message": describe(&input.bytes("bytes")?)?}))
}

pub(super) fn describe(bytes: &[u8]) -> Answer {
    let reason = |error| refuse(if error == Malformed::UnknownMethod { "unknown" } else { "malformed" });
    let message = Message::decode(bytes).map_err(reason)?;
    let contacts = |contacts: &[Contact]| contacts.iter().map(describe_contact).collect::<Value>();
    let mut fields = match &message.body {
        Body::Ping => json!({"type": "ping"}),
        Body::Pong => json!({"type": "pong"}),
        Body::FindNode { target } => json!({"type": "find_node", "target": hex(&target.0)}),
        Body::Nodes { contacts: list } => json!({"type": "nodes", "contacts": contacts(list)}),
        Body::Store { key, seconds, value } => {
            json!({"type": "store", "key": hex(&key.0), "seconds": seconds, "value": describe_value(value)})
        }
        Body::Stored => json!({"type": "stored"}),
        Body::FindValue { key } => json!({"type": "find_value", "key": hex(&key.0)}),
        Body::Values { values, contacts: list } => {
            let values: Value = values.iter().map(describe_value).collect();
            json!({"type": "values", "values": values, "contacts": contacts(list)})
        }
        _ => return Err(Stop::Unsupported),
    };
    fields["request_id"] = hex(&message.request_id.to_be_bytes()).into();
    Ok(fields)
}

pub(super) fn encode(input: Input<'_>) -> Answer {
    Ok(json!({"bytes": hex(&bytes_of(input.field("message"))?)}))
}

pub(super) fn bytes_of(fields: Input<'_>) -> Answer<Vec<u8>> {
    let mut buffer = [0; MAX_MESSAGE];
    let length = message(fields)?.encode(&mut buffer).ok_or_else(|| refuse("no room"))?;
    Ok(buffer[..length].into())
}

pub(super) fn trace(input: Input<'_>) -> Answer {
    let (mut requests, mut ended) = (Requests::<u64, 16>::default(), Vec::new());
    for (index, step) in input.list("steps")?.enumerate() {
        let mut end = |id: u64, by| ended.push(json!({"request_id": hex(&id.to_be_bytes()), "by": by, "step": index}));
        while let Some(request_id) = requests.poll_expired(Instant::from_millis(step.get("at")?)) {
            end(request_id, "deadline");
        }
        match step.text("do")? {
            "send" => {
                let Message { request_id, body } = message(step.field("message"))?;
                let deadline = Instant::from_millis(step.get("deadline")?);
                let noted = requests.insert(deadline, step.id("peer")?, request_id, body.method(), request_id);
                noted.map_err(|_| refuse("too many requests"))?;
            }
            "receive" => {
                if let Ok(request_id) = requests.handle_reply(step.id("peer")?, &message(step.field("message"))?) {
                    end(request_id, "reply");
                }
            }
            "wait" => {}
            _ => return Err(bad("do")),
        }
    }
    Ok(json!({"ended": ended}))
}

pub(super) fn table(input: Input<'_>) -> Answer {
    let mut table = Table::new(input.id("own")?, vec![Bucket::new(); 160]);
    for step in input.list("steps")? {
        let contact = Contact { id: step.id("id")?, address: ([192, 0, 2, 1], 17500).into() };
        match step.text("do")? {
            "see" => _ = table.observe(Instant::from_millis(step.get("at")?), contact),
            "remove" => _ = table.remove(&contact.id),
            _ => return Err(bad("do")),
        }
    }
    let closest: Value = table.closest(&input.id("target")?).iter().map(|contact| hex(&contact.id.0)).collect();
    Ok(json!({"size": table.len(), "closest": closest}))
}

fn message(f: Input<'_>) -> Answer<Message> {
    let body = match f.text("type")? {
        "ping" => Body::Ping,
        "pong" => Body::Pong,
        "find_node" => Body::FindNode { target: f.id("target")? },
        "nodes" => Body::Nodes { contacts: list(f, "contacts", contact)? },
        "store" => Body::Store { key: f.id("key")?, seconds: f.get("seconds")?, value: value(f.field("value"))? },
        "stored" => Body::Stored,
        "find_value" => Body::FindValue { key: f.id("key")? },
        "values" => Body::Values { values: list(f, "values", value)?, contacts: list(f, "contacts", contact)? },
        _ => return Err(bad("type")),
    };
    Ok(Message { request_id: f.token("request_id")?, body })
}

fn list<T>(fields: Input<'_>, key: &str, read: fn(Input<'_>) -> Answer<T>) -> Answer<Few<T>> {
    let mut items = Few::new();
    fields.list(key)?.try_for_each(|item| items.push(read(item)?).map_err(|_| bad(key)))?;
    Ok(items)
}

fn contact(f: Input<'_>) -> Answer<Contact> {
    let ip = f.array::<4>("address").map(IpAddr::from).or_else(|_| f.array::<16>("address").map(IpAddr::from))?;
    Ok(Contact { id: f.id("id")?, address: SocketAddr::new(ip, f.get("port")?) })
}

fn value(f: Input<'_>) -> Answer<kad::Value> {
    Ok(match f.text("type")? {
        "holder" => kad::Value::Holder(contact(f)?),
        _ => kad::Value::Version(Version { content: f.id("content")?, length: f.get("length")?, seen: f.get("seen")? }),
    })
}

fn describe_contact(contact: &Contact) -> Value {
    let address = match contact.address.ip() {
        IpAddr::V4(ip) => hex(&ip.octets()),
        IpAddr::V6(ip) => hex(&ip.octets()),
    };
    json!({"id": hex(&contact.id.0), "address": address, "port": contact.address.port()})
}

fn describe_value(value: &kad::Value) -> Value {
    match value {
        kad::Value::Holder(contact) => {
            let mut fields = describe_contact(contact);
            fields["type"] = "holder".into();
            fields
        }
        kad::Value::Version(Version { content, length, seen }) => {
            json!({"type": "version", "content": hex(&content.0), "length": length, "seen": seen})
        }
        _ => Value::Null,
    }
}
