//! Symbolic links (BEP 47): how their text is stored, and which of them may be made.
//!
//! A link is relative, and each `..` in it follows only real folders. So whatever it passes through, it goes no
//! higher than its text shows, even on a file system that takes one name for another.

use alloc::vec::Vec;

/// The longest text of a link.
const MAX_TEXT: usize = 4095;
/// No system follows more links than this in one path.
const MAX_HOPS: usize = 64;
/// The most names that are looked at for one link.
const MAX_STEPS: usize = 256;

/// What a path below the torrent's folder names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A real folder.
    Folder,
    /// A link with this text.
    Link(Vec<u8>),
    /// A file, or nothing.
    Other,
}

/// Whether a link at `path` with this `text` is sure to stay inside the torrent's folder, through any chain of links.
///
/// A link that leads to nothing, or round in a circle, does. `look` says what is at a path.
pub fn stays_inside<'a>(path: impl Iterator<Item = &'a [u8]>, text: &[u8], look: impl Fn(&[Vec<u8>]) -> Place) -> bool {
    let mut at: Vec<_> = path.map(<[u8]>::to_vec).collect();
    at.pop().is_some() && Walk { at, look, hops: 0, steps: 0 }.follow(text) != Err(Stop::Unsafe)
}

/// BEP 47's `symlink path`, which starts at the torrent's folder and has no `..`.
pub(super) fn target_of<'a>(folder: &[&'a [u8]], text: &'a [u8]) -> Vec<&'a [u8]> {
    let mut target = folder.to_vec();
    for name in text.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => _ = target.pop(),
            name => target.push(name),
        }
    }
    target
}

/// The shortest text that leads from `folder` to `target`.
pub(super) fn text_of(folder: &[&[u8]], target: &[&[u8]]) -> Vec<u8> {
    let shared = folder.iter().zip(target).take_while(|(ours, theirs)| ours == theirs).count();
    let ups = folder[shared..].iter().map(|_| &b".."[..]);
    let names: Vec<_> = ups.chain(target[shared..].iter().copied()).collect();
    if names.is_empty() { b".".into() } else { names.join(&b'/') }
}

struct Walk<F> {
    at: Vec<Vec<u8>>,
    look: F,
    hops: usize,
    steps: usize,
}

#[derive(PartialEq, Eq)]
enum Stop {
    Unsafe,
    Circle,
}

impl<F: Fn(&[Vec<u8>]) -> Place> Walk<F> {
    fn follow(&mut self, text: &[u8]) -> Result<(), Stop> {
        self.hops += 1;
        if self.hops > MAX_HOPS {
            return Err(Stop::Circle);
        } else if matches!(text, [] | [b'/', ..]) || text.len() > MAX_TEXT || text.contains(&0) {
            return Err(Stop::Unsafe);
        }
        let mut may_go_up = true;
        for name in text.split(|byte| *byte == b'/') {
            self.steps += 1;
            match name {
                _ if self.steps > MAX_STEPS => return Err(Stop::Unsafe),
                b"" | b"." => {}
                b".." => _ = self.at.pop().filter(|_| may_go_up).ok_or(Stop::Unsafe)?,
                name => {
                    self.at.push(name.into());
                    let place = (self.look)(&self.at);
                    may_go_up &= place == Place::Folder;
                    if let Place::Link(text) = place {
                        self.at.pop();
                        self.follow(&text)?;
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_that_is_sure_to_stay_inside_passes() {
        let look = |path: &[Vec<u8>]| match &path.join(&b'/')[..] {
            b"bin" | b"lib" | b"lib/deep" => Place::Folder,
            b"bin/python" => Place::Link(b"/usr/bin/python".into()),
            b"lib/deep/top" => Place::Link(b"../..".into()),
            b"bin/link" => Place::Link(b"link".into()),
            _ => Place::Other,
        };
        let passes = |text: &&str| stays_inside([&b"bin"[..], b"link"].into_iter(), text.as_bytes(), look);
        let inside = ["tool", "..", "../lib/deep/../x", "./gone/", "link", "../lib/deep/top/lib"];
        let outside = ["", "/", "../..", "python", "../lib/deep/top/..", "gone/../x", "../../root/bin", "a\0"];
        assert_eq!(inside.iter().find(|text| !passes(text)), None);
        assert_eq!(outside.iter().find(|text| passes(text)), None);
    }
}
