//! Writes canonical bencode: every key below is written in sorted order.

use alloc::format;
use alloc::vec::Vec;

use super::FOLDERS_KEY;

/// Builds an info dictionary. Equal calls give equal bytes, and so an equal info hash.
///
/// It describes a folder unless [`single`](Self::single) is called. It checks nothing: pass the
/// result to [`Info::parse`](super::Info::parse).
#[derive(Clone, Debug)]
pub struct InfoBuilder {
    name: Vec<u8>,
    piece_length: u32,
    /// The length and the executable bit.
    single: Option<(u64, bool)>,
    files: Writer,
    folders: Writer,
}

impl InfoBuilder {
    /// Starts with a folder called `name` that holds nothing.
    pub fn new(name: impl AsRef<[u8]>, piece_length: u32) -> Self {
        Self {
            name: name.as_ref().to_vec(),
            piece_length,
            single: None,
            files: Writer::default(),
            folders: Writer::default(),
        }
    }

    /// Describes one file instead of a folder. Added files and folders are then left out.
    pub fn single(&mut self, length: u64, executable: bool) -> &mut Self {
        self.single = Some((length, executable));
        self
    }

    /// Appends a file to the folder's content.
    pub fn add_file(&mut self, path: impl IntoIterator<Item: AsRef<[u8]>>, length: u64, executable: bool) -> &mut Self {
        self.files.raw(b"d").file(length, executable);
        self.files.string("path").list(path).raw(b"e");
        self
    }

    /// Records a folder that holds nothing. Other clients ignore it.
    pub fn add_empty_folder(&mut self, path: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        self.folders.list(path);
        self
    }

    /// The dictionary, given the SHA-1 of each piece in order.
    pub fn finish(&self, piece_hashes: &[u8]) -> Vec<u8> {
        let mut out = Writer::default();
        out.raw(b"d");
        if let Some((length, executable)) = self.single {
            out.file(length, executable);
        } else {
            out.string("files").raw(b"l").raw(&self.files.0).raw(b"e");
            if !self.folders.0.is_empty() {
                out.string(FOLDERS_KEY);
                out.raw(b"l").raw(&self.folders.0).raw(b"e");
            }
        }
        out.string("name").string(&self.name);
        out.string("piece length").int(self.piece_length.into());
        out.string("pieces").string(piece_hashes).raw(b"e");
        out.0
    }
}

/// Wraps an info dictionary in a `.torrent` file. Each tracker gets a tier of its own.
pub fn encode(info: &[u8], trackers: &[&str], web_seeds: &[&str]) -> Vec<u8> {
    let mut out = Writer::default();
    out.raw(b"d");
    if let Some(first) = trackers.first() {
        out.string("announce").string(first);
    }
    if trackers.len() > 1 {
        out.string("announce-list").raw(b"l");
        for tracker in trackers {
            out.list([tracker]);
        }
        out.raw(b"e");
    }
    out.string("info").raw(info);
    if !web_seeds.is_empty() {
        out.string("url-list").list(web_seeds);
    }
    out.raw(b"e");
    out.0
}

#[derive(Clone, Debug, Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn int(&mut self, number: u64) -> &mut Self {
        self.raw(format!("i{number}e").as_bytes())
    }

    fn string(&mut self, string: impl AsRef<[u8]>) -> &mut Self {
        let string = string.as_ref();
        self.raw(format!("{}:", string.len()).as_bytes()).raw(string)
    }

    fn list(&mut self, strings: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        self.raw(b"l");
        for string in strings {
            self.string(string);
        }
        self.raw(b"e")
    }

    /// The entries that a single file and a listed one have in common.
    fn file(&mut self, length: u64, executable: bool) -> &mut Self {
        if executable {
            self.string("attr").string("x");
        }
        self.string("length").int(length)
    }
}
