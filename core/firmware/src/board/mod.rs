//! All that a port to real hardware replaces: randomness, a clock, storage, a network card, and
//! what the device was given at the factory. This is QEMU's `mps2-an386`.

#[cfg(feature = "tcp")]
mod ethernet;
mod flash;

use core::ffi::CStr;
use core::net::Ipv4Addr;

use cortex_m::peripheral::syst::SystClkSource;
use lanfirst_core::Instant;
use semihosting::fs::File;
use semihosting::io::Read;

#[cfg(feature = "tcp")]
pub use self::ethernet::Ethernet;
pub use self::flash::Flash;

/// The FPGA's free-running counter, which wraps in 171 s.
const COUNTER: *const u32 = 0x4002_8018 as _;
const TICKS_PER_MICROSECOND: u32 = 25;

pub struct Board {
    pub clock: Clock,
    pub flash: Flash,
}

pub struct Provision {
    pub node_key: [u8; 32],
    pub group_secret: [u8; 32],
    pub address: Ipv4Addr,
    /// The link to the image, as `lanfirst share` has printed it, and then spaces. A real device is
    /// told it over a channel that it trusts, or checks a signature in the image.
    pub link: [u8; 256],
}

pub struct Clock {
    ticks: u64,
}

impl Board {
    /// Panics the second time.
    pub fn take() -> Self {
        let mut timer = cortex_m::Peripherals::take().unwrap().SYST;
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(1000 * TICKS_PER_MICROSECOND);
        timer.enable_interrupt();
        timer.enable_counter();
        // SAFETY: the peripherals can be taken only once, and so this is the only `Flash`.
        Self { clock: Clock { ticks: 0 }, flash: unsafe { Flash::new() } }
    }
}

impl Provision {
    pub fn read() -> Self {
        let file = &mut open(c"provision");
        Self { node_key: read(file), group_secret: read(file), address: read::<4>(file).into(), link: read(file) }
    }
}

impl Clock {
    /// It must be called at least every two minutes.
    pub fn now(&mut self) -> Instant {
        // SAFETY: the register is there on this board, and reading it changes nothing.
        let counter = unsafe { COUNTER.read_volatile() };
        self.ticks += u64::from(counter.wrapping_sub(self.ticks as u32));
        Instant::from_micros(self.ticks / u64::from(TICKS_PER_MICROSECOND))
    }

    /// Waits for up to a millisecond.
    pub fn sleep(&self) {
        cortex_m::asm::wfi();
    }
}

/// The board has no random source, so this asks the machine that runs QEMU.
pub fn random<const N: usize>() -> [u8; N] {
    read(&mut open(c"/dev/urandom"))
}

/// Formatting the error would cost flash.
fn open(path: &CStr) -> File {
    File::open(path).unwrap_or_else(|_| panic!("a file of the board's is missing; start it with run.py"))
}

fn read<const N: usize>(file: &mut File) -> [u8; N] {
    let mut bytes = [0; N];
    assert!(file.read_exact(&mut bytes).is_ok(), "a file of the board's is cut short");
    bytes
}

/// It only ends the sleep.
#[cortex_m_rt::exception]
fn SysTick() {}
