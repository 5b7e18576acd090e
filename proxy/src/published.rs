//! Which requests are for published files, going by all that has passed so far.
//!
//! This is code that will be run, so the LAN supplies only what its publisher's hash covers.

use std::collections::HashSet;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;

use lanfirst_core::origin::{Digest, Head, Url};

use crate::ecosystems::{self, Cover, Ecosystem};
use crate::facts::{Fact, Facts, Key, Learnt, Tag, Told};
use crate::lock;
use crate::locks::Locks;
use crate::message::{Request, Witness};

/// A larger index, as it is sent and as it is decoded, teaches nothing.
const MAX_SENT: usize = 16 << 20;
const MAX_DECODED: u64 = 48 << 20;
const MAX_REMEMBERED: usize = 100_000;
/// A request with one of these is about the program's own copy.
const CONDITIONS: [&str; 5] = ["if-none-match", "if-modified-since", "if-range", "if-match", "if-unmodified-since"];

/// A file that may come from the LAN.
#[derive(Debug, PartialEq, Eq)]
pub struct File {
    pub source: Url,
    /// With none, the program checks it.
    pub digest: Option<Digest>,
    /// What it took to be told of it, or takes to ask for it.
    pub told_to: Told,
}

pub struct Published {
    listed: Mutex<Facts>,
    /// Only a child has a project, and only a child's second request can be told from another program's first.
    child: Option<Child>,
}

struct Child {
    locks: Mutex<Locks>,
    /// Files whose next request goes to the origin, since the program may be asking again for want of the right bytes.
    doubted: Mutex<HashSet<Url>>,
}

/// Keeps an index as it passes, and learns from it.
struct Reader<'a> {
    listed: &'a Mutex<Facts>,
    ecosystems: Vec<&'static dyn Ecosystem>,
    request: &'a Request,
    head: Head,
    body: Option<Vec<u8>>,
}

impl Published {
    pub fn new(project: Option<PathBuf>) -> Self {
        let child = project.map(|folder| Child { locks: Locks::new(folder).into(), doubted: Mutex::default() });
        Self { listed: Mutex::default(), child }
    }

    pub fn is_index(request: &Request) -> bool {
        ecosystems::all().iter().any(|ecosystem| ecosystem.is_index(request))
    }

    pub fn is_unconditional(request: &Request) -> bool {
        request.method == "GET" && request.is_read() && CONDITIONS.iter().all(|name| request.field(name).is_empty())
    }

    pub fn file(&self, request: &Request) -> Option<File> {
        let (url, key) = (&request.url, Key::of(&request.url));
        let holds = |fact: &&Fact| fact.only_for.is_none_or(|tag| tag == program_of(request));
        let listed = lock(&self.listed).get(key).filter(holds).cloned();
        let shape = ecosystems::all().into_iter().find_map(|it| Some((it.recognise(request)?, it.has_token(url))));
        if !Self::is_unconditional(request) || self.child.as_ref().is_some_and(|child| lock(&child.doubted).remove(url))
        {
            return None;
        }
        let told_to = match (&shape, &listed) {
            (Some((_, true)), _) => Told::TokenInPath,
            (_, Some(fact)) if fact.told_to == Told::TokenInPath || fact.source.is_some() => fact.told_to,
            _ => Told::Anyone,
        };
        let own = |digest| Some(File { source: url.clone(), digest, told_to });
        match (shape.map(|(cover, _)| cover), listed) {
            (Some(Cover::Named(digest)), _) => own(Some(digest)),
            (_, Some(Fact { digest, source: Some(source), .. })) => {
                Some(File { source: *source, ..own(Some(digest?))? })
            }
            (Some(_), Some(fact)) => own(Some(fact.digest?)),
            (Some(Cover::Lock), None) => own(Some(lock(&self.child.as_ref()?.locks).get(key)?.digest?)),
            (Some(Cover::Program), None) => own(None),
            (Some(Cover::Nothing), None) | (None, _) => None,
        }
    }

    /// Sends the next request for this URL to the origin.
    pub fn doubt(&self, url: &Url) {
        if let Some(mut doubted) =
            self.child.as_ref().map(|child| lock(&child.doubted)).filter(|it| it.len() < MAX_REMEMBERED)
        {
            doubted.insert(url.clone());
        }
    }

    /// Learns from a response's head, and gives what will learn from its body.
    pub fn watch<'a>(&'a self, request: &'a Request, head: &Head) -> Box<dyn Witness + 'a> {
        let is_whole = request.method == "GET" && head.is_whole();
        let (ecosystems, others): (Vec<_>, _) =
            ecosystems::all().into_iter().partition(|it| is_whole && it.is_index(request));
        others
            .iter()
            .for_each(|ecosystem| remember(&self.listed, *ecosystem, request, ecosystem.learn(request, head, &[])));
        let body = (!ecosystems.is_empty()).then(Vec::new);
        Box::new(Reader { listed: &self.listed, ecosystems, request, head: head.clone(), body })
    }
}

impl Witness for Reader<'_> {
    fn see(&mut self, bytes: &[u8]) {
        self.body.take_if(|body| body.len() + bytes.len() > MAX_SENT);
        self.body.iter_mut().for_each(|body| body.extend_from_slice(bytes));
    }

    fn end(&mut self) {
        let Some(body) = self.body.take().and_then(|sent| decode(&sent, &self.head, &self.request.url)) else { return };
        for ecosystem in &self.ecosystems {
            remember(self.listed, *ecosystem, self.request, ecosystem.learn(self.request, &self.head, &body));
        }
    }
}

fn remember(listed: &Mutex<Facts>, ecosystem: &dyn Ecosystem, request: &Request, Learnt(learnt): Learnt) {
    if learnt.is_empty() {
        return;
    }
    let (speaker, program) = (Key::of(&request.url).server, program_of(request));
    let told_to = match request.credentials().next() {
        _ if ecosystem.has_token(&request.url) => Told::TokenInPath,
        Some(_) => Told::Credential,
        None => Told::Anyone,
    };
    let mut listed = lock(listed);
    for (key, fact) in learnt {
        listed.insert(key, Fact { only_for: (key.server != speaker).then_some(program), told_to, ..fact });
    }
}

fn program_of(request: &Request) -> Tag {
    Tag::of(request.field("user-agent").split(['/', ' ']).next().unwrap_or_default())
}

fn decode(sent: &[u8], head: &Head, url: &Url) -> Option<Vec<u8>> {
    let decoder: Box<dyn Read> = if head.has_token("content-encoding", "gzip") {
        Box::new(flate2::read::GzDecoder::new(sent))
    } else if head.has_token("content-encoding", "zstd") || url.path().ends_with(".zst") {
        Box::new(ruzstd::decoding::StreamingDecoder::new(sent).ok()?)
    } else {
        Box::new(sent)
    };
    let mut body = Vec::new();
    decoder.take(MAX_DECODED).read_to_end(&mut body).ok().filter(|&length| (length as u64) < MAX_DECODED).map(|_| body)
}
