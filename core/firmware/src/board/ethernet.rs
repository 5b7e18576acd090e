//! The board's LAN9118 network controller, polled. It does no more than QEMU's model needs: real
//! silicon also wants a reset, and the duplex mode that its PHY has negotiated.

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;

const BASE: usize = 0x4020_0000;
const MAX_FRAME: usize = 1514;

/// The controller's registers, by their offsets.
#[derive(Clone, Copy)]
enum Register {
    RxData = 0x00,
    TxData = 0x20,
    RxStatus = 0x40,
    TxConfig = 0x70,
    RxFifoInfo = 0x7c,
    TxFifoInfo = 0x80,
    MacCommand = 0xa4,
    MacData = 0xa8,
}

/// Transmit, and let the FIFO of sent frames' statuses overflow, since nobody reads it.
const TX_ON: u32 = 0b110;
const TX_FIRST_AND_LAST_SEGMENT: u32 = 0x3000;
const RX_ERROR: u32 = 1 << 15;
const MAC_BUSY: u32 = 1 << 31;
const MAC_CONTROL: u32 = 1;
const MAC_ADDRESS_HIGH: u32 = 2;
const MAC_ADDRESS_LOW: u32 = 3;
/// Receive, transmit, and pass all multicast.
const MAC_ON: u32 = 1 << 2 | 1 << 3 | 1 << 19;

pub struct Ethernet {
    /// With room for the checksum that follows a received frame.
    received: [u8; (MAX_FRAME + 4).next_multiple_of(4)],
    sent: [u8; MAX_FRAME.next_multiple_of(4)],
}

pub struct Received<'a>(&'a [u8]);
pub struct Sender<'a>(&'a mut [u8]);

impl Ethernet {
    pub fn new([a, b, c, d, e, f]: [u8; 6]) -> Self {
        write_mac(MAC_ADDRESS_LOW, u32::from_le_bytes([a, b, c, d]));
        write_mac(MAC_ADDRESS_HIGH, u32::from_le_bytes([e, f, 0, 0]));
        write_mac(MAC_CONTROL, MAC_ON);
        Register::TxConfig.write(TX_ON);
        Self { received: [0; _], sent: [0; _] }
    }
}

impl phy::Device for Ethernet {
    type RxToken<'a> = Received<'a>;
    type TxToken<'a> = Sender<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, Sender<'_>)> {
        if Register::RxFifoInfo.read() >> 16 & 0xff == 0 || !can_send() {
            return None;
        }
        let status = Register::RxStatus.read();
        let length = (status >> 16 & 0x3fff) as usize;
        // Even a frame that is dropped must be read out.
        let mut words = self.received.as_chunks_mut().0.iter_mut();
        for _ in 0..length.div_ceil(4) {
            *words.next().unwrap_or(&mut [0; 4]) = Register::RxData.read().to_le_bytes();
        }
        let frame = self.received.get(..length.checked_sub(4)?).filter(|_| status & RX_ERROR == 0)?;
        Some((Received(frame), Sender(&mut self.sent)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_>> {
        can_send().then_some(Sender(&mut self.sent))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities
    }
}

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for Sender<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let result = fill(&mut self.0[..length]);
        Register::TxData.write(TX_FIRST_AND_LAST_SEGMENT | length as u32);
        Register::TxData.write(length as u32);
        for word in self.0[..length.next_multiple_of(4)].as_chunks().0 {
            Register::TxData.write(u32::from_le_bytes(*word));
        }
        result
    }
}

impl Register {
    fn read(self) -> u32 {
        // SAFETY: the register is there on this board, and the controller has no access to memory.
        unsafe { ((BASE + self as usize) as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as for reading.
        unsafe { ((BASE + self as usize) as *mut u32).write_volatile(value) }
    }
}

/// Whether the FIFO has room for a frame and its two command words.
fn can_send() -> bool {
    Register::TxFifoInfo.read() as u16 as usize >= MAX_FRAME + 12
}

fn write_mac(register: u32, value: u32) {
    Register::MacData.write(value);
    Register::MacCommand.write(MAC_BUSY | register);
    while Register::MacCommand.read() & MAC_BUSY != 0 {}
}
