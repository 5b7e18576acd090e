//! Passing one request to its origin, and the response back, as they are.

use std::io;

use futures_lite::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt, FutureExt, future};
use lanfirst_core::origin::Url;
use lanfirst_host::OriginError;
use lanfirst_host::outbound::{Line, Outbound, Stream};

use crate::connection::Connection;
use crate::message::{Framing, Request, Response, Witness, copy_body, send};

/// One program connection's way to origins. It keeps the last origin's connection for the next request.
#[derive(Default)]
pub struct Relay(Option<Far>);

struct Far {
    server: String,
    outbound: Outbound,
    end: Connection,
    forwards: bool,
    proxy_credential: Option<String>,
}

/// Whether the program's connection can take another request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    GoOn,
    Close,
}

#[derive(Debug)]
pub enum Fault {
    /// Nothing has been sent to the program yet.
    Origin(OriginError),
    Unanswered(io::Error),
    /// The response has begun, so all that is left is to hang up.
    Cut,
}

impl Relay {
    /// Starts with a connection that is open already.
    pub fn with(url: &Url, outbound: Outbound, stream: Box<dyn Stream>) -> Self {
        Self(Some(Far::new(url, outbound, Line::direct(stream))))
    }

    /// `watch` is shown the final response's head, and gives the witness of its body.
    pub async fn pass<'a>(
        &mut self,
        outbound: &Outbound,
        request: &Request,
        near: &mut Connection,
        watch: impl FnOnce(&Response) -> Box<dyn Witness + 'a>,
    ) -> Result<Then, Fault> {
        if request.is_read() {
            let (mut far, response) = self.ask(outbound, request).await?;
            let last = answer(request, response, &mut far.end.reader, &mut near.writer, watch).await;
            return self.conclude(request, last, far, near, true).await;
        }
        // What cannot be sent twice goes on a connection that cannot have gone stale.
        let mut far =
            Far::new(&request.url, outbound.clone(), outbound.connect(&request.url).await.map_err(Fault::Origin)?);
        far.send(request).await.map_err(Fault::Unanswered)?;
        let (framing, mut is_sent) = (request.framing().unwrap_or(Framing::Length(0)), false);
        // The origin may answer before it has the whole body, or want to be heard before it gets any.
        let (uploading, upload_end) = async_channel::bounded::<()>(1);
        let upload = async {
            let sent = copy_body(&mut near.reader, &mut far.end.writer, framing, &mut ()).await;
            is_sent = sent.is_ok();
            uploading.close();
            if sent.is_err() {
                let _ = far.end.writer.close().await;
            }
            future::pending().await
        };
        let download = async {
            // Its silence counts only from the end of the upload.
            future::or(async { _ = far.end.reader.fill_buf().await }, async { _ = upload_end.recv().await }).await;
            let response = Response::read(&mut far.end.reader).await.map_err(Fault::Unanswered)?;
            Ok(answer(request, response, &mut far.end.reader, &mut near.writer, watch).await)
        };
        let last = upload.or(download).await?;
        self.conclude(request, last, far, near, is_sent).await
    }

    /// The head of the answer to a HEAD of our own.
    pub async fn head(&mut self, outbound: &Outbound, request: &Request) -> Result<Response, Fault> {
        let (far, response) = self.ask(outbound, request).await?;
        self.0 = Some(far).filter(|_| !response.is_last(request) && response.head.status >= 200);
        Ok(response)
    }

    /// The origin may have closed the kept connection meanwhile.
    async fn ask(&mut self, outbound: &Outbound, request: &Request) -> Result<(Far, Response), Fault> {
        let fits = |far: &Far| far.server == request.url.origin().ascii_serialization() && far.outbound == *outbound;
        if let Some(mut far) = self.0.take().filter(fits)
            && let Ok(response) = far.exchange(request).await
            && response.head.status != 408
        {
            return Ok((far, response));
        }
        let mut far =
            Far::new(&request.url, outbound.clone(), outbound.connect(&request.url).await.map_err(Fault::Origin)?);
        far.exchange(request).await.map(|response| (far, response)).map_err(Fault::Unanswered)
    }

    async fn conclude(
        &mut self,
        request: &Request,
        last: io::Result<Response>,
        mut far: Far,
        near: &mut Connection,
        is_sent: bool,
    ) -> Result<Then, Fault> {
        let response = last.map_err(|_| Fault::Cut)?;
        if response.head.status == 101 {
            near.join(&mut far.end).await.map_err(|_| Fault::Cut)?;
        } else if is_sent && !response.is_last(request) {
            self.0 = Some(far);
            return Ok(Then::GoOn);
        }
        Ok(Then::Close)
    }
}

impl Far {
    fn new(url: &Url, outbound: Outbound, Line { stream, forwards, proxy_credential }: Line) -> Self {
        Self {
            server: url.origin().ascii_serialization(),
            outbound,
            end: Connection::new(stream),
            forwards,
            proxy_credential,
        }
    }

    async fn send(&mut self, request: &Request) -> io::Result<()> {
        send(&mut self.end.writer, &request.encode(self.forwards, self.proxy_credential.as_deref())).await
    }

    async fn exchange(&mut self, request: &Request) -> io::Result<Response> {
        self.send(request).await?;
        Response::read(&mut self.end.reader).await
    }
}

/// Passes on any interim responses and then the final one, which it gives.
async fn answer<'a>(
    request: &Request,
    mut response: Response,
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    watch: impl FnOnce(&Response) -> Box<dyn Witness + 'a>,
) -> io::Result<Response> {
    while matches!(response.head.status, 100 | 102..200) {
        send(to, &response.bytes).await?;
        response = Response::read(from).await?;
    }
    let mut witness = watch(&response);
    send(to, &response.bytes).await?;
    copy_body(from, to, response.framing(request), &mut *witness).await.map(|()| response)
}
