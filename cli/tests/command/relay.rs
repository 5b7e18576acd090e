//! Holds a download still at a chosen point, however fast the machine is.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::machine::{Holder, Machine, PIECE, Running, noise, wait_for};

pub const PIECES: usize = 100;

/// Gives an address that leads to the holder, and passes on only the first `budget` bytes of its answer.
pub fn stalling(holder: &Holder, budget: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, far) = (listener.local_addr().unwrap(), TcpStream::connect(&holder.address).unwrap());
    thread::spawn(move || {
        let (near, _) = listener.accept().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &near, &mut &far));
            let _ = io::copy(&mut (&far).take(budget as u64), &mut &near);
            let _ = io::copy(&mut &far, &mut io::sink());
            let _ = near.shutdown(std::net::Shutdown::Both);
        });
    });
    address.to_string()
}

/// Bob's download of Alice's `data.bin`, which has come to about 80%.
pub struct Stalled {
    pub fetcher: Running,
    pub holder: Holder,
    pub alice: Machine,
    pub bob: Machine,
    pub content: Vec<u8>,
}

impl Stalled {
    pub fn new(options: &[&str]) -> Self {
        let (alice, bob, content) = (Machine::new(), Machine::new(), noise(PIECES * PIECE));
        alice.write("data.bin", &content);
        let holder = alice.share("data.bin");
        let relay = stalling(&holder, 82 * PIECE);
        let fetcher = bob.start(&[&["get", &holder.link, "--json", "--peer", &relay], options].concat());
        wait_for("80 pieces", || (bob.staged_pieces("data.bin", &content).len() >= 80).then_some(()));
        Self { fetcher, holder, alice, bob, content }
    }
}
