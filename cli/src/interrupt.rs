//! Ctrl-C and SIGTERM, which end any command within a second.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{process, thread};

use lanfirst_host::{Client, Error};

pub const CANCELLED: i32 = 130;
/// How long the command has to end by itself. It may be stuck in a system call.
const GRACE: Duration = Duration::from_millis(800);

static CLIENT: OnceLock<Client> = OnceLock::new();
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// Whether the interrupt was Ctrl-C.
static BY_KEYBOARD: AtomicBool = AtomicBool::new(false);
static IS_SERVING: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicI32 = AtomicI32::new(CANCELLED);

/// From now on, an interrupt stops the client, which makes the command's own calls return.
pub fn watch() -> Result<(), Error> {
    let handler = || {
        let deadline = Instant::now() + GRACE;
        INTERRUPTED.store(true, Ordering::SeqCst);
        // On another thread, since a stop too can be stuck behind a slow disk.
        let _ = thread::Builder::new().spawn(stop_client);
        thread::sleep(deadline.saturating_duration_since(Instant::now()));
        exit(STATUS.load(Ordering::SeqCst));
    };
    catch(handler).map_err(|error| Error::Other(format!("cannot catch Ctrl-C: {error}")))
}

/// SIGHUP is left alone, so that `nohup` works.
#[cfg(unix)]
fn catch(handler: fn()) -> std::io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let handle = move |signal| {
        BY_KEYBOARD.store(signal == SIGINT, Ordering::SeqCst);
        handler();
    };
    thread::Builder::new().spawn(move || signals.forever().for_each(handle)).map(drop)
}

#[cfg(not(unix))]
fn catch(handler: fn()) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(handler)
}

pub fn register(client: &Client) -> Result<(), Error> {
    CLIENT.get_or_init(|| client.clone());
    if INTERRUPTED.load(Ordering::SeqCst) { Err(Error::Cancelled) } else { Ok(()) }
}

/// The command has done its work, so an interrupt is no failure.
pub fn succeeded() {
    STATUS.store(0, Ordering::SeqCst);
}

/// The command only serves from here on, so Ctrl-C is its ordinary end.
pub fn serving() {
    succeeded();
    IS_SERVING.store(true, Ordering::SeqCst);
}

/// After Ctrl-C the process dies of that signal, since only then does a shell stop the script or the loop around it.
pub fn exit(status: i32) -> ! {
    if BY_KEYBOARD.load(Ordering::SeqCst) && !IS_SERVING.load(Ordering::SeqCst) {
        #[cfg(unix)]
        let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT);
    }
    process::exit(status)
}

pub fn stop_client() {
    if let Some(client) = CLIENT.get() {
        client.stop();
    }
}
