//! Reading the text files that people give.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use lanfirst_host::Error;
use lanfirst_host::text::printable_path;

const MAX_LENGTH: u64 = 16 << 20;

/// A text file as people save it, or stdin for `-`.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let bad = |reason: String| Error::BadArgument(format!("cannot read {}: {reason}", printable_path(path)));
    let file: io::Result<Box<dyn Read>> =
        if path == "-" { Ok(Box::new(io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(MAX_LENGTH + 1).read_to_end(&mut bytes)).map_err(|error| bad(error.to_string()))?;
    if bytes.len() as u64 > MAX_LENGTH {
        return Err(bad("it is longer than the limit of 16 MiB".into()));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into()),
        _ => Err(bad("it is not Unicode text; save it as UTF-8".into())),
    }
}
