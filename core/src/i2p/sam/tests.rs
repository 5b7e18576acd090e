use std::string::ToString;
use std::vec;

use super::*;
use crate::i2p::tests::{NAME, destination, private_key};

const HELLO: &str = "HELLO REPLY RESULT=OK VERSION=3.1\n";

fn sent(socket: &mut Socket) -> String {
    String::from_utf8(socket.poll_transmit().unwrap_or_default()).unwrap()
}

fn feed(socket: &mut Socket, text: &str) -> Result<Option<Event>, Error> {
    socket.handle_bytes(&mut text.as_bytes())
}

fn greeted(socket: Result<Socket, Error>) -> Socket {
    let mut socket = socket.unwrap();
    assert_eq!(sent(&mut socket), "HELLO VERSION MIN=3.1 MAX=3.1\n");
    assert_eq!(feed(&mut socket, HELLO), Ok(None));
    socket
}

fn stream() -> Event {
    let peer = NAME.parse().unwrap();
    Event::Stream { peer }
}

#[test]
fn a_session_publishes_only_its_destination_and_answers_pings() {
    let options = [("I2CP.leaseSetEncType", "4"), (" inbound.length", "'0'\n")];
    let options = options.map(|(key, value)| (key.into(), value.into()));
    let mut socket = greeted(Socket::session("s", &options, None));
    assert_eq!(
        sent(&mut socket),
        "SESSION CREATE STYLE=STREAM ID=s DESTINATION=TRANSIENT SIGNATURE_TYPE=7 \
         i2cp.leaseSetEncType=4 inbound.quantity=3 outbound.quantity=3 inbound.length=0\n"
    );
    let reply = format!("SESSION STATUS RESULT=OK DESTINATION={}\n", private_key());
    let expected =
        Event::Session { private_key: private_key(), destination: destination(), hash: NAME.parse().unwrap() };
    assert_eq!(format!("{expected:?}"), format!("Session {{ hash: {NAME}, .. }}"));
    assert_eq!(feed(&mut socket, &reply), Ok(Some(expected)));
    assert_eq!(feed(&mut socket, "PING a b\nNEWS\nPING\r\n"), Ok(None));
    assert_eq!(sent(&mut socket), "PONG a b\nPONG\n");
}

#[test]
fn a_rebuilt_session_keeps_its_key_out_of_errors() {
    let key = private_key();
    let mut socket = greeted(Socket::session("s", &[], Some(&key)));
    assert!(sent(&mut socket).contains(&format!("={key} i2cp.leaseSetEncType=4,0 ")));
    let reply = format!("SESSION STATUS MESSAGE=\"not RESULT=OK\x1b {key}\" RESULT=INVALID_KEY\n");
    let error = feed(&mut socket, &reply).unwrap_err();
    assert_eq!(error.to_string(), "the SAM bridge answered INVALID_KEY: not RESULT=OK …");
    assert_eq!(feed(&mut socket, HELLO), Err(error));
}

#[test]
fn the_bridge_is_given_the_name_itself() {
    let whole = destination();
    for (name, given) in [(NAME.to_uppercase(), NAME), (format!("{whole}.i2p"), &whole), (private_key(), &whole)] {
        let mut socket = greeted(Socket::connect("s", &name));
        assert_eq!(sent(&mut socket), format!("STREAM CONNECT ID=s DESTINATION={given} SILENT=false\n"));
        assert_eq!(feed(&mut socket, "STREAM STATUS RESULT=OK\n"), Ok(Some(stream())));
    }
}

#[test]
fn a_name_is_looked_up_only_to_learn_a_peers_hash() {
    let (mut peer, mut server) =
        (greeted(Socket::connect("s", "A.i2p")), greeted(Socket::connect_to_server("s", "A.i2p")));
    assert_eq!(sent(&mut peer), "NAMING LOOKUP NAME=a.i2p\n");
    assert_eq!(feed(&mut peer, &format!("NAMING REPLY RESULT=OK NAME=a.i2p VALUE={}\n", destination())), Ok(None));
    for (socket, event) in [(&mut peer, stream()), (&mut server, Event::Connected)] {
        assert_eq!(sent(socket), "STREAM CONNECT ID=s DESTINATION=a.i2p SILENT=false\n");
        assert_eq!(feed(socket, "STREAM STATUS RESULT=OK\n"), Ok(Some(event)));
    }
}

#[test]
fn the_streams_bytes_are_left_alone_at_any_split() {
    let peer = destination();
    let script = format!("{HELLO}STREAM STATUS RESULT=OK\n{peer} FROM_PORT=0\nPING\n\x13");
    for size in 1..=script.len() {
        let mut socket = Socket::accept("s").unwrap();
        let (mut events, mut payload) = (vec![], vec![]);
        for mut chunk in script.as_bytes().chunks(size) {
            while let Some(event) = socket.handle_bytes(&mut chunk).unwrap() {
                events.push(event);
            }
            payload.extend_from_slice(chunk);
        }
        assert_eq!(events, [Event::Accepting, stream()]);
        assert_eq!(payload, b"PING\n\x13");
        assert!(sent(&mut socket).ends_with("\nSTREAM ACCEPT ID=s SILENT=false\n"));
    }
}

#[test]
fn an_accept_can_fail_after_it_began() {
    let mut socket = greeted(Socket::accept("s"));
    feed(&mut socket, "STREAM STATUS RESULT=OK\n").unwrap();
    let error = feed(&mut socket, "STREAM STATUS RESULT=I2P_ERROR\n").unwrap_err();
    assert_eq!(error.to_string(), "the SAM bridge answered I2P_ERROR");
}

#[test]
fn no_argument_can_add_to_a_command() {
    let option = |key: &str, value: &str| Socket::session("s", &[(key.into(), value.into())], None);
    for bad in ["a b=c", "a\nQUIT", "a\rb", "a\"b", "", &"a".repeat(MAX_LINE)] {
        for socket in [
            option(bad, "v"),
            option("k", bad),
            Socket::session("s", &[], Some(bad)),
            Socket::connect("s", bad),
            Socket::accept(bad),
        ] {
            assert!(matches!(socket, Err(Error::Argument(_))), "{bad:?}");
        }
    }
    assert_eq!(option("style", "RAW").unwrap_err(), Error::ReservedOption("STYLE"));
    assert!(option("STYLE=RAW", "x").is_err());
}

#[test]
fn a_strange_bridge_costs_bounded_memory() {
    let socket = || Socket::accept("s").unwrap();
    assert_eq!(feed(&mut socket(), "HTTP/1.1 400 Bad\r\n"), Err(Error::Unexpected));
    assert_eq!(feed(&mut socket(), &"a".repeat(MAX_LINE + 1)), Err(Error::LineTooLong));
    let mut socket = socket();
    assert_eq!(feed(&mut socket, &"PING\n".repeat(MAX_LINE)), Ok(None));
    assert!(sent(&mut socket).len() < 2 * MAX_LINE);
}
