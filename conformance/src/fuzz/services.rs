//! What trackers, local discovery and a SAM bridge say.

use lanfirst_core::bt::{lsd, tracker};
use lanfirst_core::i2p::sam::{self, Event, Socket};
use lanfirst_core::i2p::{DestinationHash, public_part};

/// Reads what the first byte selects: a tracker's response or URL, a local announcement, an I2P name
/// or destination, or the lines of a SAM bridge.
pub fn services(input: &[u8]) {
    match input {
        [0, response @ ..] => tracker_response(response),
        [1, url @ ..] => tracker_url(&String::from_utf8_lossy(url)),
        [2, datagram @ ..] => local_discovery(datagram),
        [3, text @ ..] => destination(&String::from_utf8_lossy(text)),
        [kind @ 4..7, size, lines @ ..] => {
            assert_eq!(bridge(*kind, lines.chunks(usize::from(*size) + 1)), bridge(*kind, [lines]));
        }
        _ => {}
    }
}

fn tracker_response(response: &[u8]) {
    let body = tracker::http_body_at_end(response);
    if let Ok(Some(early)) = tracker::http_body(response) {
        assert_eq!(body, Ok(early));
    }
    for i2p in [false, true] {
        match tracker::Reply::parse(body.clone().unwrap_or(response), i2p) {
            Ok(reply) => {
                assert!((30..=7200).contains(&reply.interval.as_secs()));
                assert!(reply.peers.len() + reply.i2p_peers.len() <= tracker::MAX_PEERS);
                assert!(if i2p { reply.peers.is_empty() } else { reply.i2p_peers.is_empty() });
                assert!(reply.peers.iter().all(|peer| peer.port() != 0 && !peer.ip().is_multicast()));
            }
            Err(error) => assert_printable(&error),
        }
    }
}

fn tracker_url(url: &str) {
    let Some(request) = tracker::http_request(url) else { return };
    let separators: String = request.chars().filter(|c| !c.is_ascii_graphic()).collect();
    assert_eq!(separators, "  \r\n \r\n \r\n\r\n", "the URL added to the request");
}

fn local_discovery(datagram: &[u8]) {
    let Some(announce) = lsd::Announce::parse(datagram) else { return };
    let (mut text, hash) = (String::new(), announce.info_hashes().next().expect("at least one"));
    lsd::write(&mut text, (lsd::GROUP_V4, lsd::PORT).into(), announce.port, hash, 1).expect("a string grows");
    let again = lsd::Announce::parse(text.as_bytes()).expect("we read what we write");
    assert!(again.port == announce.port && again.port != 0 && again.info_hashes().eq([hash]));
}

fn destination(text: &str) {
    if let Ok(hash) = text.parse::<DestinationHash>() {
        assert!(text.to_ascii_lowercase().contains(&hash.to_string()));
    }
    let public = public_part(text);
    assert_eq!(public.clone().and_then(|public| public_part(&public)), public);
    assert_eq!(public.and_then(|public| DestinationHash::of_base64(&public)), DestinationHash::of_base64(text));
}

/// The events, the bytes for the bridge, and the stream's own bytes.
fn bridge<'a>(
    kind: u8,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Event>, Vec<u8>, Result<Vec<u8>, sam::Error>) {
    let socket = match kind {
        4 => Socket::session("s", &[], None),
        5 => Socket::connect("s", "a.i2p"),
        _ => Socket::accept("s"),
    };
    let (mut socket, mut events, mut stream) = (socket.expect("plain arguments"), Vec::new(), Vec::new());
    let outcome = chunks.into_iter().try_for_each(|mut chunk| {
        while let Some(event) = socket.handle_bytes(&mut chunk)? {
            events.push(event);
        }
        stream.extend_from_slice(chunk);
        Ok(())
    });
    assert!(stream.is_empty() || matches!(events.last(), Some(Event::Stream { .. })));
    (events, socket.poll_transmit().unwrap_or_default(), outcome.map(|()| stream).inspect_err(assert_printable))
}

fn assert_printable(error: &impl ToString) {
    assert!(!error.to_string().contains(char::is_control), "a peer's text can drive the terminal");
}
