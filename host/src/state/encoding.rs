//! How values that JSON has no type for are written, for use with `#[serde(with)]`.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes as base64.
pub(crate) mod bytes {
    use data_encoding::BASE64;

    use super::*;

    pub fn serialize<S: Serializer>(bytes: impl AsRef<[u8]>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&BASE64.encode_display(bytes.as_ref()))
    }

    pub fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: TryFrom<Vec<u8>>,
    {
        let text = String::deserialize(from)?;
        let bytes = BASE64.decode(text.as_bytes()).map_err(D::Error::custom)?;
        T::try_from(bytes).map_err(|_| D::Error::custom("wrong length"))
    }
}

/// An ID as 40 hex digits.
pub(crate) mod id {
    use lanfirst_core::Id;

    use super::*;

    pub fn serialize<S: Serializer>(id: &Id, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Id, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

/// A name's ID and the time when its version was seen.
pub(crate) mod version {
    use lanfirst_core::Id;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Stored {
        #[serde(with = "id")]
        name: Id,
        seen: u64,
    }

    pub fn serialize<S: Serializer>(version: &Option<(Id, u64)>, to: S) -> Result<S::Ok, S::Error> {
        version.map(|(name, seen)| Stored { name, seen }).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<(Id, u64)>, D::Error> {
        Ok(Option::deserialize(from)?.map(|Stored { name, seen }| (name, seen)))
    }
}

/// A path as a string, or as the system's own code units when it is not Unicode.
pub(crate) mod path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use super::*;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Units(OsString),
    }

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => to.serialize_str(text),
            None => path.as_os_str().serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(from)? {
            Stored::Text(text) => text.into(),
            Stored::Units(units) => units.into(),
        })
    }
}
