//! The rules of RFC 9112 for where a message ends, and what goes in a request.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::thread;

use super::*;

/// The body that is taken from a server which answers once with these bytes, and hangs up.
fn body_of(answer: &'static str) -> Result<String, Error> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = open(&format!("http://{}/", listener.local_addr().unwrap()), &[]).unwrap();
    thread::spawn(move || {
        let socket = listener.accept().unwrap().0;
        server::Request::read(&mut BufReader::new(&socket)).unwrap();
        (&socket).write_all(answer.as_bytes()).unwrap();
    });
    get_small(&origin, 100).map(|body| String::from_utf8(body).unwrap())
}

#[test]
fn unusual_but_valid_messages_are_read() {
    for answer in [
        "HTTP/1.0 200 OK\r\n\r\nbody",
        "HTTP/1.1 200\nContent-Length: 4\n\nbody",
        "HTTP/1.1 200 OK\r\nContent-Length: 4, 4\r\nContent-Length: 4\r\n\r\nbody and more",
        "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nX: a\r\n b\r\nContent-Length : 4\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n1;x=y\r\nb\r\n003\r\nody\r\n0\r\nX: 1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
    ] {
        assert_eq!(body_of(answer).as_deref(), Ok("body"), "{answer}");
    }
}

#[test]
fn a_message_whose_end_is_in_doubt_is_refused() {
    for answer in [
        "SSH-2.0-OpenSSH\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 5\r\n\r\nbody!",
        "HTTP/1.1 200 OK\r\nContent-Length: +4\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
        "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nbody\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\r\nbody",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1ffffffffffffffff\r\nbody",
    ] {
        assert!(matches!(body_of(answer), Err(Error::BadResponse { .. })), "{answer}");
    }
    for cut in ["HTTP/1.1 200 OK\r\nContent-Le", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n"] {
        assert!(matches!(body_of(cut), Err(Error::Unreachable { .. })), "{cut}");
    }
}

#[test]
fn a_pooled_connection_that_the_server_has_closed_is_replaced() {
    let server = HttpServer::start(|_| Response::new(200).body(*b"x").cut_after(1));
    let origin = origin_of(&server);
    (0..3).for_each(|_| assert_eq!(get_small(&origin, 1).unwrap(), b"x"));
    assert_eq!(server.connections(), 3);
}

#[test]
fn names_reach_the_server_escaped_once() {
    let server = HttpServer::serving(File::new(*b"x"));
    let folder = open(&server.url("/my files/%23/?key=a b"), &[]).unwrap();
    let names: [&[u8]; 4] = [b"..", b"a/b", "я #%20+?.bin".as_bytes(), b"\xff"];
    let child = folder.child(names.into_iter());
    let odd = open(&server.url("/[a]|^{b}`\"?[c]|^{d}`\\\""), &[]).unwrap();
    for origin in [&folder, &child, &odd] {
        describe(origin).unwrap();
    }
    assert_eq!(
        targets(&server)[..2],
        ["/my%20files/%23/?key=a%20b", "/my%20files/%23/a%2Fb/%D1%8F%20%23%2520%2B%3F.bin/%FF?key=a%20b"]
    );
}

#[test]
fn a_custom_header_replaces_ours_and_is_a_credential_only_if_it_says_who_is_asking() {
    let server = HttpServer::serving(File::new(*b"x"));
    for (name, is_private) in [("user-agent", false), ("X-Builder", true)] {
        assert_eq!(describe(&open(&server.url("/"), &[(name, "builder/1")]).unwrap()).unwrap().is_private, is_private);
    }
    assert_eq!(sent(&server, "User-Agent")[0], "builder/1");
}
