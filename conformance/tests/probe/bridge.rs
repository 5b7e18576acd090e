//! A SAM bridge behind which there is one client.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use data_encoding::BASE64;
use lanfirst_core::i2p::DestinationHash;

pub const PROBE: u8 = 1;
pub const CLIENT: u8 = 2;

fn destination(who: u8) -> Vec<u8> {
    [&[who; 384][..], &[0; 3]].concat()
}

pub fn hash(who: u8) -> DestinationHash {
    DestinationHash::of_destination(&destination(who))
}

/// The first stream fails, as it does while a router has not yet found the client's tunnels.
pub fn start(mut client: impl FnMut(TcpStream) -> io::Result<()> + Send + 'static) -> SocketAddr {
    let (mut sessions, mut is_found) = (Vec::new(), false);
    crate::listen(move |mut stream| {
        read_line(&mut stream)?;
        stream.write_all(b"HELLO REPLY RESULT=OK VERSION=3.1\n")?;
        let command = read_line(&mut stream)?;
        if command.starts_with("SESSION CREATE") {
            let key = BASE64.encode(&destination(PROBE));
            writeln!(stream, "SESSION STATUS RESULT=OK DESTINATION={key}")?;
            sessions.push(stream);
            Ok(())
        } else if !command.contains(&format!(" DESTINATION={} ", hash(CLIENT))) {
            stream.write_all(b"NAMING REPLY RESULT=KEY_NOT_FOUND\n")
        } else if std::mem::replace(&mut is_found, true) {
            stream.write_all(b"STREAM STATUS RESULT=OK\n")?;
            client(stream)
        } else {
            stream.write_all(b"STREAM STATUS RESULT=CANT_REACH_PEER\n")
        }
    })
}

fn read_line(stream: &mut TcpStream) -> io::Result<String> {
    let (mut line, mut byte) = (String::new(), [0]);
    while !line.ends_with('\n') {
        stream.read_exact(&mut byte)?;
        line.push(byte[0].into());
    }
    Ok(line)
}
