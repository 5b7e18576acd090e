//! Getting one source to a path, or several in turn to a stream.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::thread;
use std::time::Instant;

use futures_lite::{FutureExt, future};
use lanfirst_host::text::printable_path;
use lanfirst_host::{Cause, Done, Download, Error, Get, Reader};

use super::{report, sources};
use crate::console::console;
use crate::failure::Failure;
use crate::interrupt;
use crate::progress::{Meter, Reading};
use crate::session::Session;

type Sink = Box<dyn Write + Send>;

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

/// Whether the content is to be written to `path` in order: it is stdout, a FIFO, or a device such as `/dev/null`.
pub fn is_stream(path: &Path) -> bool {
    #[cfg(unix)]
    let is_special = |found: fs::Metadata| {
        use std::os::unix::fs::FileTypeExt;
        found.file_type().is_fifo() || found.file_type().is_char_device()
    };
    #[cfg(not(unix))]
    let is_special = |_| false;
    is_stdout(path) || fs::metadata(path).is_ok_and(is_special)
}

/// Streams follow each other with nothing between them, so the first that fails ends the command.
pub fn fetch(session: Session, gets: Vec<Get>, stream: Option<&Path>, has_group: bool) -> Result<(), Failure> {
    let mut sink = stream.map(|path| session.beside(|_| open(path))).transpose()?;
    let (mut downloads, mut stays, mut is_offered) = (Vec::new(), false, false);
    for get in gets {
        let (started, name) = (Instant::now(), sources::name_of(&get).unwrap_or_default());
        let (is_url, is_pinned, wants_to_stay) = (get.is_url(), get.sha256.is_some(), get.stay);
        let (download, written) = match sink.take() {
            Some(sink) => {
                write_out(session.client.open(get)?, sink).map(|(download, written)| (download, Some(written)))?
            }
            None => (session.client.get(get)?, None),
        };
        let finished = async {
            let written = if let Some(written) = written { written.recv().await.ok() } else { None };
            match written {
                Some(Ok(rest)) => sink = Some(rest),
                // A reader that has had enough, as `head` does, is no failure.
                Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => return Ok(None),
                Some(Err(error)) => return Err(Error::FileSystem(format!("cannot write the content: {error}")).into()),
                None => {}
            }
            download.finished().await.map(Some).map_err(|error| download.cause().unwrap_or(error.into()))
        };
        let showing = Meter::new().show(|| Reading::of(name.clone(), [&download]));
        let done = match session.until(finished.or(showing)) {
            Ok(Some(done)) => done,
            Ok(None) => {
                console().end_progress();
                return Ok(());
            }
            Err(cause) => {
                // So that its warnings come before the error.
                session.end();
                let could_use_lan = is_url && has_group && !is_pinned && is_outage(&cause);
                let hint = could_use_lan.then_some("--lan-only takes a neighbour's copy, which may be old");
                return Err(Failure { cause, hint });
            }
        };
        is_offered |= done.is_offered && has_group;
        stays |= wants_to_stay && done.is_offered;
        let done = if let Some(path) = stream { with_path(done, path) } else { done };
        if stream.is_none() {
            if stays { interrupt::serving() } else { interrupt::succeeded() }
        }
        tell(&done, started, is_url && !has_group, wants_to_stay)?;
        downloads.push(download);
    }
    // A FIFO's reader sees the end now, however long neighbours go on taking pieces.
    drop(sink);
    if stays {
        interrupt::serving();
        console().note("Serving it. Ctrl-C stops.");
        return Ok(session.serve_one()?);
    }
    interrupt::succeeded();
    if is_offered {
        report::hint_if_not_offered(session.client.state());
    }
    downloads.iter().for_each(|download| session.until(download.released()));
    session.end();
    Ok(())
}

fn tell(done: &Done, started: Instant, is_plain: bool, wants_to_stay: bool) -> Result<(), Error> {
    let console = console();
    console.end_progress();
    report::warn_of_gaps(done);
    console.json(&report::describe(done))?;
    console.note(report::summarise(done, started.elapsed()));
    if is_plain {
        console.note("hint: in a group, neighbours share such downloads; start one with `lanfirst group new NAME`");
    } else if done.is_private {
        console
            .note("hint: this download is private, so the group is not offered it; --share-private would allow that");
    }
    if wants_to_stay && !done.is_offered && !is_plain {
        console.warn("not staying: this download is not shared");
    }
    Ok(())
}

fn with_path(mut done: Done, path: &Path) -> Done {
    done.path = path.into();
    done
}

/// A FIFO opens only once it has a reader.
fn open(path: &Path) -> Result<Sink, Error> {
    if is_stdout(path) {
        return Ok(Box::new(io::stdout()));
    }
    let file = File::options().write(true).open(path);
    Ok(Box::new(file.map_err(|error| Error::FileSystem(format!("cannot write {}: {error}", printable_path(path))))?))
}

/// Writes on a thread, since the sink may block for as long as it likes. That gives the sink back at the content's end.
fn write_out(
    mut reader: Reader,
    mut sink: Sink,
) -> Result<(Download, async_channel::Receiver<io::Result<Sink>>), Error> {
    let (download, (sender, written)) = (reader.download().clone(), async_channel::bounded(1));
    let copy = move || {
        while let Ok(Some(chunk)) = future::block_on(reader.next_chunk()) {
            sink.write_all(&chunk).and_then(|()| sink.flush())?;
        }
        Ok(sink)
    };
    let started = thread::Builder::new().spawn(move || sender.try_send(copy()).is_ok());
    started.map(|_| (download, written)).map_err(|error| Error::Other(format!("cannot start a thread: {error}")))
}

fn is_outage(cause: &Cause) -> bool {
    match cause {
        Cause::Origin(error) => error.is_outage(),
        Cause::Partial { cause, .. } => is_outage(cause),
        _ => false,
    }
}
