//! A stream has no message boundaries, so a vector's `stream` is put to a subject in several splits.

use serde_json::{Map, Value};

/// The inputs to try, each with words for how it was split. They are the same on every run.
pub(super) fn inputs(input: &Map<String, Value>) -> Vec<(&'static str, Map<String, Value>)> {
    let Some(stream) = input.get("stream").and_then(Value::as_str) else { return vec![("", input.clone())] };
    let mut random = fastrand::Rng::with_seed(stream.len() as u64);
    let whole = stream.len().max(1);
    let splits = [
        ("", whole..=whole),
        ("split into single bytes, ", 1..=1),
        ("split into short chunks, ", 1..=7),
        ("split into long chunks, ", 1..=whole.div_ceil(4)),
    ];
    let split = |(how, sizes): (_, std::ops::RangeInclusive<usize>)| {
        let (mut rest, mut chunks) = (stream, Vec::new());
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(rest.len().min(2 * random.usize(sizes.clone())));
            chunks.push(Value::from(chunk));
        }
        let mut input = input.clone();
        input.remove("stream");
        input.insert("chunks".into(), chunks.into());
        (how, input)
    };
    splits.into_iter().map(split).collect()
}
