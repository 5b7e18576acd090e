//! Prints the size of each machine on this target. None owns anything beyond that.
#![no_std]
#![no_main]

use lanfirst_core::announce::Validator;
use lanfirst_core::bt::{AllowedFast, Decoder, Peer};
use lanfirst_core::kad::{Bucket, Lookup, Message, Requests, Table};
use lanfirst_core::link::{Connection, Handshake, Identity, Link, Session};
use lanfirst_core::pool::{Pool, Slot};
use lanfirst_core::{DuplicateWindow, GroupKeys, Id, member};

macro_rules! print_sizes {
    ($($machine:ty),* $(,)?) => {
        $(semihosting::println!("{:6} {}", size_of::<$machine>(), stringify!($machine));)*
    };
}

#[cortex_m_rt::entry]
fn main() -> ! {
    print_sizes!(GroupKeys, Identity, DuplicateWindow<16>, Validator<16>, Handshake, Session, Link, Connection);
    print_sizes!(Table<[Bucket; 1]>, Bucket, Lookup, Requests<u8, 4>, Message, Pool<Id, [Slot<Id>; 16]>);
    print_sizes!(Decoder, Peer<1, 0>, Peer<16, 16>, AllowedFast);
    print_sizes!(member::Slot);
    semihosting::process::exit(0)
}
