//! The info dictionary. Everything is checked once, in `parse`, so that no getter can fail.

use core::fmt;

use sha1::{Digest, Sha1};

use super::{
    EXCLUDED_KEY, Error, FOLDERS_KEY, LINK_KEY, MAX_FILES, MAX_PATH_DEPTH, OMITTED_KEY, Omission, PRIVATE_KEY,
    parse_bounded,
};
use crate::bencode::Value;
use crate::{Id, Layout};

/// A checked info dictionary.
///
/// No name in it can leave a folder on Unix. What else a file system forbids, such as `\` on
/// Windows or two files with one path, is for whoever writes the files to check.
#[derive(Clone, Copy)]
pub struct Info<'a> {
    dictionary: Value<'a>,
    name: &'a [u8],
    layout: Layout,
    piece_hashes: &'a [u8],
    files: Option<Value<'a>>,
    folders: Option<Value<'a>>,
    is_private: bool,
}

/// One entry of a torrent's file list, with its BEP 47 attributes.
#[derive(Clone, Copy, Debug)]
pub struct File<'a> {
    /// The bytes that it takes in the content; zero for a link.
    pub length: u64,
    /// It is all zeros, aligns the next file, and is not stored.
    pub is_padding: bool,
    /// It has the executable bit.
    pub is_executable: bool,
    /// It is a symbolic link. Where it leads is not checked.
    pub is_link: bool,
    /// Only its owner may read it.
    pub is_private: bool,
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "a link's text takes an allocator"))]
    link: [Option<Value<'a>>; 2],
    path: Option<Value<'a>>,
}

/// The components of a path below the torrent's folder, outermost first.
#[derive(Clone, Debug)]
pub struct Components<'a>(&'a [u8]);

impl<'a> Info<'a> {
    /// Checks a bare info dictionary, as BEP 9 delivers it, in time linear in its size.
    pub fn parse(raw: &'a [u8]) -> Result<Self, Error> {
        match parse_bounded(raw)? {
            (dictionary, []) => Self::from_value(dictionary),
            _ => Err(Error::TrailingBytes),
        }
    }

    /// The dictionary exactly as it was encoded.
    pub fn raw(self) -> &'a [u8] {
        self.dictionary.raw()
    }

    /// The v1 info hash. It is computed on each call.
    pub fn info_hash(self) -> Id {
        Id(Sha1::digest(self.raw()).into())
    }

    /// The name of the file or the folder.
    pub fn name(self) -> &'a [u8] {
        self.name
    }

    /// How the files, joined in order and with their padding, are cut into pieces.
    pub fn layout(self) -> Layout {
        self.layout
    }

    /// The SHA-1 of each piece, 20 bytes apiece.
    pub fn piece_hashes(self) -> &'a [u8] {
        self.piece_hashes
    }

    /// Whether the name is that of a folder rather than of a single file.
    pub fn is_folder(self) -> bool {
        self.files.is_some()
    }

    /// Whether peers may come from the torrent's trackers only (BEP 27).
    pub fn is_private(self) -> bool {
        self.is_private
    }

    /// The files in content order. A single-file torrent gives one, with an empty path.
    pub fn files(self) -> impl Iterator<Item = File<'a>> + Clone {
        let single = match self.files {
            Some(_) => None,
            None => File::single(self.dictionary).ok(),
        };
        let listed = items(self.files).filter_map(|entry| File::listed(entry).ok());
        single.into_iter().chain(listed)
    }

    /// The paths of the folders that hold nothing, from the `lanfirst.folders` key.
    pub fn empty_folders(self) -> impl Iterator<Item = Components<'a>> + Clone {
        items(self.folders).map(|path| Components::of(Some(path)))
    }

    /// What the author has left out of the folder, and why. The paths are not checked, and are only for showing.
    pub fn omissions(self) -> impl Iterator<Item = (Components<'a>, Omission)> {
        items(self.dictionary.get(OMITTED_KEY)).take(MAX_FILES).map(|entry| {
            let [path, why] = fields(entry, ["path", "why"]);
            (Components::of(path), Omission::of_word(why.and_then(Value::text)))
        })
    }

    /// How many more files and folders the author has left out on purpose, and does not name.
    pub fn excluded(self) -> u64 {
        unsigned(self.dictionary.get(EXCLUDED_KEY), EXCLUDED_KEY).unwrap_or(0)
    }

    pub(super) fn from_value(dictionary: Value<'a>) -> Result<Self, Error> {
        let [name, utf8_name, piece_length, pieces, files, folders, private, version] = fields(
            dictionary,
            ["name", "name.utf-8", "piece length", "pieces", "files", FOLDERS_KEY, "private", "meta version"],
        );
        if pieces.is_none() && version.and_then(Value::int) >= Some(2) {
            return Err(Error::V2Only);
        }
        let name = utf8_name.or(name).and_then(Value::bytes);
        let name = name.ok_or(Error::Field("name"))?;
        check_component(name)?;

        let folders = folders.filter(|_| files.is_some());
        if let Some(folders) = folders {
            bounded_list(folders, FOLDERS_KEY)?.try_for_each(check_path)?;
        }
        let length = match files {
            Some(files) => total_length(files)?,
            None => File::single(dictionary)?.length,
        };
        let piece_length = u32::try_from(unsigned(piece_length, "piece length")?);
        let layout = Layout::new(length, piece_length.unwrap_or(u32::MAX))?;
        let piece_hashes = pieces.and_then(Value::bytes).ok_or(Error::Field("pieces"))?;
        if piece_hashes.len() as u64 != 20 * u64::from(layout.pieces()) {
            return Err(Error::PieceHashes);
        }
        Ok(Self {
            dictionary,
            name,
            layout,
            piece_hashes,
            files,
            folders,
            is_private: private.and_then(Value::int).is_some_and(|flag| flag != 0),
        })
    }
}

impl fmt::Debug for Info<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Info")
            .field("name", &format_args!("{}", self.name.escape_ascii()))
            .field("layout", &self.layout)
            .finish_non_exhaustive()
    }
}

impl<'a> File<'a> {
    /// Its path. This is empty in a single-file torrent, and for padding.
    pub fn path(self) -> Components<'a> {
        Components::of(self.path)
    }

    /// A link's text, relative to the folder that holds it. It is empty if the torrent gives none. Make the link only
    /// if it [stays inside](super::symlink::stays_inside).
    #[cfg(feature = "alloc")]
    pub fn link_text(self) -> alloc::vec::Vec<u8> {
        use alloc::vec::Vec;

        let ([text, target], mut folder) = (self.link, self.path().collect::<Vec<_>>());
        folder.pop();
        let names = target.map(|_| Components::of(target).take(MAX_PATH_DEPTH + 1).collect::<Vec<_>>());
        match (text.and_then(Value::bytes), names) {
            (Some(text), _) => text.into(),
            (None, Some(names)) if names.len() <= MAX_PATH_DEPTH => super::symlink::text_of(&folder, &names),
            (None, _) => Vec::new(),
        }
    }

    fn single(info: Value<'a>) -> Result<Self, Error> {
        Ok(Self { is_padding: false, path: None, ..Self::listed(info)? })
    }

    fn listed(entry: Value<'a>) -> Result<Self, Error> {
        let [length, attributes, path, utf8_path, text, target, private] =
            fields(entry, ["length", "attr", "path", "path.utf-8", LINK_KEY, "symlink path", PRIVATE_KEY]);
        let attributes = attributes.and_then(Value::bytes).unwrap_or_default();
        let is_link = attributes.contains(&b'l');
        let is_padding = attributes.contains(&b'p');
        Ok(Self {
            // BEP 47 lets a link omit its length, and padding its path.
            length: if is_link { 0 } else { unsigned(length, "length")? },
            is_padding,
            is_executable: attributes.contains(&b'x'),
            is_link,
            is_private: private.and_then(Value::int).is_some_and(|flag| flag != 0),
            link: [text, target],
            path: utf8_path.or(path).filter(|_| !is_padding),
        })
    }
}

impl<'a> Components<'a> {
    fn of(path: Option<Value<'a>>) -> Self {
        let items = path.and_then(|path| path.raw().strip_prefix(b"l"));
        Self(items.unwrap_or_default())
    }
}

impl<'a> Iterator for Components<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (component, rest) = Value::parse(self.0).ok()?;
        self.0 = rest;
        component.bytes()
    }
}

/// Looks up several keys in one pass, because each pass walks the whole file list.
fn fields<'a, const N: usize>(dictionary: Value<'a>, keys: [&str; N]) -> [Option<Value<'a>>; N] {
    let mut found = [None; N];
    for (key, value) in dictionary.entries().into_iter().flatten() {
        if let Some(index) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
            found[index].get_or_insert(value);
        }
    }
    found
}

fn unsigned(value: Option<Value<'_>>, key: &'static str) -> Result<u64, Error> {
    let number = value.and_then(|value| value.int()?.try_into().ok());
    number.ok_or(Error::Field(key))
}

fn items(list: Option<Value<'_>>) -> impl Iterator<Item = Value<'_>> + Clone {
    list.and_then(Value::list).into_iter().flatten()
}

fn bounded_list<'a>(list: Value<'a>, key: &'static str) -> Result<impl Iterator<Item = Value<'a>>, Error> {
    let items = list.list().ok_or(Error::Field(key))?;
    match items.clone().nth(MAX_FILES) {
        Some(_) => Err(Error::TooManyFiles),
        None => Ok(items),
    }
}

/// Checks each file on the way.
fn total_length(files: Value<'_>) -> Result<u64, Error> {
    bounded_list(files, "files")?.try_fold(0u64, |total, entry| {
        let file = File::listed(entry)?;
        if !file.is_padding {
            check_path(file.path.ok_or(Error::Field("path"))?)?;
        }
        total.checked_add(file.length).ok_or(Error::LengthOverflow)
    })
}

fn check_path(path: Value<'_>) -> Result<(), Error> {
    let mut depth = 0;
    for component in path.list().ok_or(Error::Field("path"))? {
        check_component(component.bytes().ok_or(Error::Field("path"))?)?;
        depth += 1;
        if depth > MAX_PATH_DEPTH {
            return Err(Error::PathTooDeep);
        }
    }
    match depth {
        0 => Err(Error::UnsafePath),
        _ => Ok(()),
    }
}

fn check_component(name: &[u8]) -> Result<(), Error> {
    if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
        return Err(Error::UnsafePath);
    }
    Ok(())
}
