use lanfirst_core::card::{Card, Traffic};
use serde_json::{Value, json};

use super::{Answer, Input, hex, refuse};

pub(super) fn decode(input: Input<'_>) -> Answer {
    let card = Card::decode(&input.bytes("bytes")?).ok_or_else(|| refuse("malformed"))?;
    let traffic = |it: Traffic| json!({"saved": it.saved, "origin": it.origin, "served": it.served});
    let days: Value = card.days.iter().map(|(day, it)| json!({"day": day, "traffic": traffic(*it)})).collect();
    let (machine, total) = (hex(&card.machine.0), traffic(card.total));
    Ok(
        json!({"card": {"machine": machine, "serving": card.is_serving, "name": card.name, "total": total, "days": days}}),
    )
}
