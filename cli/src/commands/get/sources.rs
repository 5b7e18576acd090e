//! The sources of one command, and a name of its own for each.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use lanfirst_core::origin::{self, Resource};
use lanfirst_core::torrent::{MAX_METADATA, Torrent};
use lanfirst_host::{Error, Get};

use crate::args::GetArgs;
use crate::text::read_text;

/// The arguments, and then the lines of `--input`. A source that is repeated counts once.
pub fn list(args: &GetArgs) -> Result<Vec<String>, Error> {
    let listed = args.input.as_deref().map(read_text).transpose()?.unwrap_or_default();
    let lines = listed.split(['\n', '\r']).map(without_comment).filter(|line| !line.is_empty());
    let mut seen = HashSet::new();
    Ok(args.sources.iter().map(String::as_str).chain(lines).filter(|it| seen.insert(*it)).map(Into::into).collect())
}

/// A URL whose file name is taken gets a number after it, as with wget. Other content of a taken name replaces nothing.
pub fn separate(gets: &mut [Get]) {
    let fold = |name: &str| name.to_lowercase();
    let names: Vec<Option<String>> = gets.iter().map(name_of).collect();
    let mut taken: HashSet<String> = names.iter().flatten().map(|name| fold(name)).collect();
    let mut claims = std::collections::HashMap::<String, usize>::new();
    let mut order: Vec<_> = gets.iter_mut().zip(names).collect();
    order.sort_by_key(|(get, _)| get.is_url());
    for (get, name) in order {
        let Some(name) = name else {
            (get.force, get.update) = (false, false);
            continue;
        };
        let number = claims.entry(fold(&name)).and_modify(|number| *number += 1).or_default();
        if *number > 0 && get.is_url() {
            while !taken.insert(fold(&format!("{name}.{number}"))) {
                *number += 1;
            }
            get.output = Some(get.output.take().unwrap_or_default().join(format!("{name}.{number}")));
        } else if *number > 0 {
            (get.force, get.update) = (false, false);
        }
    }
}

/// What to call a source in a message. It leaves out whatever may be a secret.
pub fn shown(get: &Get) -> String {
    match Resource::parse(&get.source, &[]) {
        Ok(resource) => origin::redacted(resource.url()),
        Err(_) if get.source.contains(['?', '@']) || get.source.starts_with("lanfirst-") => {
            name_of(get).unwrap_or("a source with no name".into())
        }
        Err(_) => get.source.chars().take(200).collect(),
    }
}

pub fn name_of(get: &Get) -> Option<String> {
    let of_torrent = || {
        let mut bytes = Vec::new();
        let is_file = Path::new(&get.source).is_file();
        File::open(is_file.then_some(&get.source)?).ok()?.take(MAX_METADATA as u64).read_to_end(&mut bytes).ok()?;
        Some(Torrent::parse(&bytes).ok()?.info().name().to_vec())
    };
    get.file_name().or_else(of_torrent).map(|name| String::from_utf8_lossy(&name).into()).or(get.name.clone())
}

/// A `#` within a URL begins its fragment, so a comment's must follow a space.
fn without_comment(line: &str) -> &str {
    let is_start = |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    line[..line.match_indices('#').find(is_start).map_or(line.len(), |(at, _)| at)].trim()
}
