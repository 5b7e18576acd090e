//! Writes canonical bencode: every key below is written in sorted order.

use alloc::format;
use alloc::vec::Vec;

use super::{EXCLUDED_KEY, FOLDERS_KEY, LINK_KEY, OMITTED_KEY, Omission, PRIVATE_KEY, symlink};

/// Builds an info dictionary. Equal calls give equal bytes, and so an equal info hash.
///
/// It describes a folder unless [`single`](Self::single) is called. It checks nothing: pass the
/// result to [`Info::parse`](super::Info::parse).
#[derive(Clone, Debug)]
pub struct InfoBuilder {
    name: Vec<u8>,
    piece_length: u32,
    /// The entries that describe a single file.
    single: Option<Writer>,
    files: Writer,
    folders: Writer,
    omitted: Writer,
    excluded: u64,
    marks_private: bool,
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
            omitted: Writer::default(),
            excluded: 0,
            marks_private: false,
        }
    }

    /// Describes one file instead of a folder. Added files and folders are then left out.
    pub fn single(&mut self, length: u64, executable: bool) -> &mut Self {
        self.single.insert(Writer::default()).file(length, executable, self.marks_private);
        self
    }

    /// Appends a file to the folder's content.
    pub fn add_file(&mut self, path: impl IntoIterator<Item: AsRef<[u8]>>, length: u64, executable: bool) -> &mut Self {
        self.files.raw(b"d").file(length, executable, self.marks_private);
        self.files.string("path").list(path).raw(b"e");
        self
    }

    /// Sets whether the files that follow are for their owner alone to read. Other clients ignore it.
    pub fn mark_private(&mut self, is_private: bool) -> &mut Self {
        self.marks_private = is_private;
        self
    }

    /// Appends a symbolic link, which should be one that [stays inside](symlink::stays_inside).
    pub fn add_link<'a>(&mut self, path: impl IntoIterator<Item = &'a [u8]>, text: &'a [u8]) -> &mut Self {
        let path: Vec<_> = path.into_iter().collect();
        let folder = &path[..path.len().saturating_sub(1)];
        let target = symlink::target_of(folder, text);
        self.files.raw(b"d").string("attr").string("l");
        if symlink::text_of(folder, &target) != text {
            self.files.string(LINK_KEY).string(text);
        }
        self.files.string("length").int(0).string("path").list(&path).string("symlink path").list(target).raw(b"e");
        self
    }

    /// Tells receivers of something that is left out of the folder. Other clients ignore it.
    pub fn add_omission(&mut self, path: impl IntoIterator<Item: AsRef<[u8]>>, why: Omission) -> &mut Self {
        self.omitted.raw(b"d").string("path").list(path).string("why").string(why.word()).raw(b"e");
        self
    }

    /// Tells receivers how many files and folders are left out on purpose. Other clients ignore it.
    pub fn excluded(&mut self, count: u64) -> &mut Self {
        self.excluded = count;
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
        if let Some(single) = &self.single {
            out.raw(&single.0);
        } else {
            out.string("files").raw(b"l").raw(&self.files.0).raw(b"e");
            if self.excluded > 0 {
                out.string(EXCLUDED_KEY).int(self.excluded);
            }
            for (key, items) in [(FOLDERS_KEY, &self.folders), (OMITTED_KEY, &self.omitted)] {
                if !items.0.is_empty() {
                    out.string(key).raw(b"l").raw(&items.0).raw(b"e");
                }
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
    fn file(&mut self, length: u64, executable: bool, is_private: bool) -> &mut Self {
        if executable {
            self.string("attr").string("x");
        }
        if is_private {
            self.string(PRIVATE_KEY).int(1);
        }
        self.string("length").int(length)
    }
}
