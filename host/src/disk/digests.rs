//! The digests of a whole file that users and origins give.

use std::sync::atomic::AtomicBool;

use crc::{Crc, Table};
use lanfirst_core::origin::{Algorithm, Digest};
use md5::Md5;
use sha1::Sha1;
use sha2::{Sha256, Sha512};

use super::error::Error;
use super::store::Store;

static CRC32: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&crc::CRC_32_ISO_HDLC);
static CRC32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&crc::CRC_32_ISCSI);
static CRC64: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&crc::CRC_64_NVME);

/// Computes several digests of one run of bytes.
pub(crate) struct Digester(Vec<(Algorithm, Hasher)>);

enum Hasher {
    Hash(Box<dyn sha2::digest::DynDigest + Send>),
    Crc32(crc::Digest<'static, u32, Table<16>>),
    Crc64(crc::Digest<'static, u64, Table<16>>),
}

/// The store's digest by each algorithm, from one pass. It ends by checking the stamps.
pub(crate) fn digests(store: &Store, algorithms: &[Algorithm], cancel: &AtomicBool) -> Result<Vec<Digest>, Error> {
    let length = store.manifest().length();
    let mut digester = Digester::new(algorithms, length);
    if !algorithms.is_empty() {
        store.visit(0..length, cancel, |_, bytes| {
            digester.update(bytes);
            Ok(())
        })?;
        store.check()?;
    }
    Ok(digester.finish())
}

pub(crate) fn sha256(store: &Store, cancel: &AtomicBool) -> Result<[u8; 32], Error> {
    Ok(digests(store, &[Algorithm::Sha256], cancel)?[0].as_sha256().expect("it is a SHA-256"))
}

impl Digester {
    /// Only git's hash needs the `length`.
    pub(crate) fn new(algorithms: &[Algorithm], length: u64) -> Self {
        Self(algorithms.iter().map(|&algorithm| (algorithm, Hasher::new(algorithm, length))).collect())
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.0.iter_mut().for_each(|(_, hasher)| hasher.update(bytes));
    }

    pub(crate) fn finish(self) -> Vec<Digest> {
        let digest = |(algorithm, hasher): (_, Hasher)| Digest { algorithm, value: hasher.finish(), is_binding: true };
        self.0.into_iter().map(digest).collect()
    }
}

impl Hasher {
    fn new(algorithm: Algorithm, length: u64) -> Self {
        match algorithm {
            Algorithm::Sha256 => Self::Hash(Box::<Sha256>::default()),
            Algorithm::Sha512 => Self::Hash(Box::<Sha512>::default()),
            Algorithm::Sha1 => Self::Hash(Box::<Sha1>::default()),
            Algorithm::GitBlob => {
                Self::Hash(Box::new(<Sha1 as sha1::Digest>::new_with_prefix(format!("blob {length}\0"))))
            }
            Algorithm::Md5 => Self::Hash(Box::<Md5>::default()),
            Algorithm::Crc64Nvme => Self::Crc64(CRC64.digest()),
            Algorithm::Crc32c => Self::Crc32(CRC32C.digest()),
            Algorithm::Crc32 => Self::Crc32(CRC32.digest()),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Hash(hash) => hash.update(bytes),
            Self::Crc32(sum) => sum.update(bytes),
            Self::Crc64(sum) => sum.update(bytes),
        }
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::Hash(hash) => hash.finalize().into(),
            Self::Crc32(sum) => sum.finalize().to_be_bytes().into(),
            Self::Crc64(sum) => sum.finalize().to_be_bytes().into(),
        }
    }
}
