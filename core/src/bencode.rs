//! Bencode (BEP 3), read in place without allocation or recursion.
//!
//! ```
//! use lanfirst_core::bencode::Value;
//!
//! let (header, block) = Value::parse(b"d5:piecei7eepayload")?;
//! assert_eq!(header.get("piece").and_then(|piece| piece.int()), Some(7));
//! assert_eq!(block, b"payload");
//! # Ok::<(), lanfirst_core::bencode::Error>(())
//! ```

use core::{iter, str};

/// How many lists and dictionaries may be open at once.
pub const MAX_DEPTH: usize = 100;

/// One well-formed value.
///
/// Keys may be unsorted or repeated, as they are in some real torrents. Nothing is indexed: a
/// look-up takes time in proportion to the bytes that it passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a>(&'a [u8]);

/// Why bytes are not bencode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input ends inside a value.
    #[error("the data ends in the middle of a value")]
    Truncated,
    /// This byte starts no value.
    #[error("byte {0:#04x} starts no bencoded value")]
    UnexpectedByte(u8),
    /// An integer or a length has no digits, a leading zero or a stray character, or is `-0`.
    #[error("a number is malformed")]
    Number,
    /// A dictionary key is not a string.
    #[error("a dictionary key is not a string")]
    KeyNotString,
    /// A dictionary ends after a key.
    #[error("a dictionary key has no value")]
    MissingValue,
    /// The nesting is deeper than [`MAX_DEPTH`].
    #[error("values are nested deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
}

impl<'a> Value<'a> {
    /// Checks the value at the start of `input`, and returns it with the bytes that follow.
    pub fn parse(input: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let mut open = heapless::Vec::<Expect, MAX_DEPTH>::new();
        let mut rest = input;
        loop {
            let (&first, tail) = rest.split_first().ok_or(Error::Truncated)?;
            rest = match (first, open.last()) {
                (b'e', Some(Expect::Value)) => return Err(Error::MissingValue),
                (b'e', Some(_)) => {
                    open.pop();
                    tail
                }
                (b'0'..=b'9', _) => split_string(rest)?.1,
                (_, Some(Expect::Key)) => return Err(Error::KeyNotString),
                (b'i', _) => skip_integer(tail)?,
                (b'l' | b'd', _) => {
                    let inner = match first {
                        b'l' => Expect::Item,
                        _ => Expect::Key,
                    };
                    open.push(inner).map_err(|_| Error::TooDeep)?;
                    rest = tail;
                    continue;
                }
                _ => return Err(Error::UnexpectedByte(first)),
            };
            match open.last_mut() {
                None => return Ok((Self(&input[..input.len() - rest.len()]), rest)),
                Some(next @ Expect::Key) => *next = Expect::Value,
                Some(next @ Expect::Value) => *next = Expect::Key,
                Some(Expect::Item) => {}
            }
        }
    }

    /// The integer, if this is one and it fits.
    pub fn int(self) -> Option<i64> {
        let digits = self.0.strip_prefix(b"i")?.strip_suffix(b"e")?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    /// The string, if this is one.
    pub fn bytes(self) -> Option<&'a [u8]> {
        split_string(self.0).ok().map(|(string, _)| string)
    }

    /// The string, if this is one and it is UTF-8.
    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// The items, if this is a list.
    pub fn list(self) -> Option<impl Iterator<Item = Value<'a>> + Clone + use<'a>> {
        self.0.strip_prefix(b"l").map(values)
    }

    /// The keys and values in their encoded order, if this is a dictionary.
    pub fn entries(self) -> Option<impl Iterator<Item = (&'a [u8], Value<'a>)> + Clone + use<'a>> {
        let mut values = values(self.0.strip_prefix(b"d")?);
        Some(iter::from_fn(move || Some((values.next()?.bytes()?, values.next()?))))
    }

    /// The first value under `key`, if this is a dictionary that has one.
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.entries()?.find_map(|(name, value)| (name == key.as_bytes()).then_some(value))
    }

    /// The value exactly as it was encoded.
    pub fn raw(self) -> &'a [u8] {
        self.0
    }
}

/// What comes next in an open list or dictionary.
#[derive(Clone, Copy)]
enum Expect {
    Item,
    Key,
    Value,
}

/// The values up to a container's closing `e`, which starts no value and so ends the walk.
fn values(mut rest: &[u8]) -> impl Iterator<Item = Value<'_>> + Clone {
    iter::from_fn(move || {
        let value;
        (value, rest) = Value::parse(rest).ok()?;
        Some(value)
    })
}

fn split_string(input: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let (digits, rest) = split_digits(input, b':')?;
    let length =
        digits.iter().try_fold(0usize, |length, digit| length.checked_mul(10)?.checked_add((digit - b'0').into()));
    length.and_then(|length| rest.split_at_checked(length)).ok_or(Error::Truncated)
}

fn skip_integer(input: &[u8]) -> Result<&[u8], Error> {
    let magnitude = match input {
        [b'-', b'0', ..] => return Err(Error::Number),
        [b'-', magnitude @ ..] | magnitude => magnitude,
    };
    split_digits(magnitude, b'e').map(|(_, rest)| rest)
}

fn split_digits(input: &[u8], end: u8) -> Result<(&[u8], &[u8]), Error> {
    let count = input.iter().position(|byte| !byte.is_ascii_digit());
    match input.split_at(count.ok_or(Error::Truncated)?) {
        ([] | [b'0', _, ..], _) => Err(Error::Number),
        (digits, [last, rest @ ..]) if *last == end => Ok((digits, rest)),
        _ => Err(Error::Number),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::vec::Vec;

    use bendy::decoding::{Decoder, FromBencode};
    use bendy::encoding::Encoder;
    use bendy::value::Value as Tree;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        for (input, error) in [
            ("", Error::Truncated),
            ("li1e", Error::Truncated),
            ("4:abc", Error::Truncated),
            ("99999999999999999999999:", Error::Truncated),
            ("e", Error::UnexpectedByte(b'e')),
            ("<html>", Error::UnexpectedByte(b'<')),
            ("ie", Error::Number),
            ("i-0e", Error::Number),
            ("i01e", Error::Number),
            ("i+1e", Error::Number),
            ("01:a", Error::Number),
            ("di1ei1ee", Error::KeyNotString),
            ("d1:ae", Error::MissingValue),
        ] {
            assert_eq!(Value::parse(input.as_bytes()), Err(error), "{input}");
        }
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth| "l".repeat(depth) + &"e".repeat(depth);
        assert!(Value::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        let too_deep = nested(MAX_DEPTH + 1);
        assert_eq!(Value::parse(too_deep.as_bytes()), Err(Error::TooDeep));
    }

    #[test]
    fn unsorted_keys_and_huge_integers_spoil_nothing_else() {
        let (value, _) = Value::parse(b"d1:zi99999999999999999999e1:ai-3e1:ai4ee").unwrap();
        assert_eq!(value.get("z").unwrap().int(), None);
        assert_eq!(value.get("a").unwrap().int(), Some(-3));
        assert_eq!(value.get("b"), None);
    }

    fn trees() -> impl Strategy<Value = Tree<'static>> {
        let string = || vec(any::<u8>(), 0..12);
        let leaf =
            prop_oneof![any::<i64>().prop_map(Tree::Integer), string().prop_map(|bytes| Tree::Bytes(bytes.into())),];
        leaf.prop_recursive(5, 40, 5, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..5).prop_map(Tree::List),
                btree_map(string().prop_map_into(), inner, 0..5).prop_map(Tree::Dict),
            ]
        })
    }

    /// `None` for what only we tolerate: unsorted keys, and integers past 64 bits.
    fn to_tree(value: Value<'_>) -> Option<Tree<'_>> {
        if let Some(items) = value.list() {
            let items: Option<Vec<_>> = items.map(to_tree).collect();
            return items.map(Tree::List);
        }
        if let Some(entries) = value.entries() {
            let sorted = entries.clone().is_sorted_by(|a, b| a.0 < b.0);
            let entries: Option<BTreeMap<_, _>> =
                entries.map(|(key, value)| Some((key.into(), to_tree(value)?))).collect();
            return entries.filter(|_| sorted).map(Tree::Dict);
        }
        let bytes = value.bytes().map(|bytes| Tree::Bytes(bytes.into()));
        bytes.or(value.int().map(Tree::Integer))
    }

    fn bendy_reads(input: &[u8]) -> Option<Tree<'static>> {
        Tree::decode_bencode_object(Decoder::new(input).next_object().ok()??).ok()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(3),
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_bendy_on_whole_and_damaged_input(
            tree in trees(),
            damage in vec((any::<Index>(), select(&b"ilde019:-x"[..])), 0..3),
        ) {
            let mut encoder = Encoder::new();
            encoder.emit(tree).unwrap();
            let mut input = encoder.get_output().unwrap();
            for (place, byte) in damage {
                *place.get_mut(&mut input) = byte;
            }
            match Value::parse(&input) {
                Ok((value, rest)) => {
                    prop_assert_eq!([value.raw(), rest].concat(), input.clone());
                    prop_assert_eq!(to_tree(value), bendy_reads(&input));
                }
                Err(_) => prop_assert!(bendy_reads(&input).is_none()),
            }
        }
    }
}
